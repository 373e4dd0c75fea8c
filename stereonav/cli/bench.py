"""Time a bundle on this machine, stage by stage and against two baselines."""

import argparse
import json
import logging
from contextlib import suppress
from pathlib import Path

from stereonav.cli.options import add_bundle, open_bundle, positive
from stereonav.errors import InputError

log = logging.getLogger(__name__)

_PARENT = Path("bench")
_LONGEST_BUDGET = 24 * 3600


def configure(parser: argparse.ArgumentParser) -> None:
    add_bundle(parser)
    parser.add_argument(
        "--budget",
        type=positive,
        default=600,
        metavar="SECONDS",
        help="for the whole run (default: %(default)s)",
    )
    parser.add_argument(
        "--instruction-tokens",
        type=positive,
        default=29,
        metavar="N",
        help="default: %(default)s, R2R's median",
    )
    parser.add_argument(
        "--reference",
        choices=("auto", "bf16", "fp32", "both", "none"),
        default="auto",
        help="the type of the PyTorch baseline (default: bf16 where the hardware has it, otherwise fp32)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help=f"for bench.json, bench.png and timeline.json (default: a new folder in ./{_PARENT})",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of the table")


def run(arguments: argparse.Namespace) -> None:
    from stereonav.benchmarks.bench import Bench, Options
    from stereonav.benchmarks.plot import plot
    from stereonav.benchmarks.report import as_text
    from stereonav.files import replacing, require_writable
    from stereonav.runtime.episodes.recorder import new_folder

    if arguments.budget > _LONGEST_BUDGET:
        raise InputError(f"--budget is in seconds, and {_LONGEST_BUDGET} at most")
    options = Options(
        arguments.budget,
        arguments.instruction_tokens,
        arguments.reference,
        arguments.backend,
        arguments.precision,
    )
    bench = Bench(open_bundle(arguments.bundle), options)
    require_writable(arguments.out or _PARENT, "give another --out")
    results = bench.run()
    folder: Path | None = arguments.out

    def save() -> Path:
        nonlocal folder
        folder = folder or new_folder(_PARENT)
        with replacing(folder / "bench.json") as draft:
            draft.write_text(results.model_dump_json(indent=1) + "\n", encoding="utf-8")
        return folder

    if results.setup.on_gpu:
        with suppress(OSError):
            save()  # A profiler can crash the whole process.
        bench.add_kernel_profile(results)
    print(results.model_dump_json() if arguments.json else as_text(results), flush=True)
    folder = save()
    with replacing(folder / "timeline.json") as draft:
        draft.write_text(json.dumps(bench.timeline.as_trace()), encoding="utf-8")
    with replacing(folder / "bench.png") as draft:
        plot(results).save(draft, "PNG")
    log.info("Wrote bench.json, bench.png and timeline.json (for ui.perfetto.dev) to %s", folder)
