"""Corrects a Wyoming speech-to-text service: `python examples/wyoming_proxy.py names.txt tcp://127.0.0.1:10300`."""

import argparse
import asyncio
from pathlib import Path

from rehear.models import Pipeline
from rehear.models.serving.wyoming import DEFAULT_URI, serve_proxy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", type=Path, help="a UTF-8 file with one name per line")
parser.add_argument("upstream_uri", help="the speech-to-text service")
parser.add_argument("--uri", default=DEFAULT_URI, help="the address to listen on (default: %(default)s)")
parser.add_argument("--timeout-seconds", type=float, default=5, help="the time limit of a correction")
arguments = parser.parse_args()

lines = arguments.names.read_text("utf-8-sig").splitlines()
pipeline = Pipeline.from_names(line for line in lines if line.strip())
asyncio.run(serve_proxy(pipeline, arguments.upstream_uri, arguments.uri, timeout_seconds=arguments.timeout_seconds))
