"""Answer the requests of the authors' Habitat evaluation and robot script."""

import argparse
import ipaddress
import logging
import signal
from contextlib import closing

from stereonav.cli.options import add_bundle, metres, open_bundle

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add_bundle(parser)
    parser.add_argument("--port", type=int, default=7200, help="0 takes a free one (default: %(default)s)")
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="the address to listen on (default: %(default)s, this machine only)",
    )
    parser.add_argument(
        "--baseline", type=metres, metavar="M", help="between the lenses, for depth (default: as in training)"
    )


def run(arguments: argparse.Namespace) -> None:
    bundle = open_bundle(arguments.bundle)
    # First of these, so that a missing library is put down to the serve extra.
    from stereonav.server.web import listen, make_app, make_server

    # isort: split
    from stereonav.policy.policy import Policy
    from stereonav.server.decider import Decider

    with (
        listen(arguments.host, arguments.port) as listener,
        Policy(bundle, backend=arguments.backend, precision=arguments.precision) as policy,
    ):
        host, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(host).is_loopback:
            log.warning("There is no password and no encryption: whoever reaches this address can use it.")
        policy.warm_up()
        with closing(Decider(policy, arguments.baseline)) as decider:
            server = make_server(make_app(policy, decider), listener)
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
            server.run()
