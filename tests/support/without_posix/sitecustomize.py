"""Hides from rehear the modules, attributes and arguments that Python lacks on Windows.

Libraries retain them, because they select their implementation by `sys.platform`. On PYTHONPATH, this module also
applies to every subprocess.
"""

import asyncio
import builtins
import os
import signal
import subprocess
import sys

POSIX_MODULES = {"fcntl", "grp", "pwd", "resource", "termios"}
POSIX_ATTRIBUTES = {
    os: "O_NOFOLLOW O_DIRECTORY fork getuid geteuid killpg register_at_fork sched_getaffinity setsid sysconf uname",
    signal: "SIGALRM SIGHUP SIGKILL SIGPIPE SIGUSR1 alarm pthread_kill",
}


def is_called_by_rehear():
    caller = sys._getframe(1).f_back
    return caller is not None and (caller.f_globals.get("__package__") or "").startswith("rehear")


def hide_attributes(module, names):
    hidden = {name: vars(module).pop(name) for name in names}

    def get_attribute(name):
        if name not in hidden or is_called_by_rehear():
            raise AttributeError(f"module '{module.__name__}' has no attribute '{name}'")
        return hidden[name]

    module.__getattr__ = get_attribute


def reject_calls(owner, name, error_type, is_rejected=lambda *_, **__: True):
    function = getattr(owner, name)

    def call_function(*args, **kwargs):
        if is_called_by_rehear() and is_rejected(*args, **kwargs):
            raise error_type(f"{name} is unavailable on Windows")
        return function(*args, **kwargs)

    setattr(owner, name, call_function)


def deny_symlink(*_, **__):
    raise OSError("a symbolic link requires a privilege on Windows")


for posix_module, attribute_names in POSIX_ATTRIBUTES.items():
    hide_attributes(posix_module, attribute_names.split())
os.symlink = deny_symlink
reject_calls(builtins, "__import__", ModuleNotFoundError, lambda name, *_, **__: name in POSIX_MODULES)
reject_calls(asyncio.SelectorEventLoop, "add_signal_handler", NotImplementedError)
reject_calls(subprocess.Popen, "__init__", ValueError, lambda *_, **kw: kw.get("pass_fds") or kw.get("preexec_fn"))
