"""Runs the `rehear` command as `python -m rehear.flows`."""

from .cli import main

if __name__ == "__main__":
    main()
