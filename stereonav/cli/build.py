"""Build a bundle's engines for this machine, and check them against its stored outputs."""

import argparse
import logging

from stereonav.cli.options import add_bundle, open_bundle

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add_bundle(parser)


def run(arguments: argparse.Namespace) -> None:
    from stereonav.engines.build import build

    built = build(open_bundle(arguments.bundle), arguments.backend, arguments.precision)
    wider = ", ".join(f"{name} in {precision}" for name, precision in built.fallbacks.items())
    precisions = f"{built.precision}, but with {wider}" if wider else built.precision
    log.info("%s is ready to run on %s in %s", arguments.bundle, built.backend, precisions)
