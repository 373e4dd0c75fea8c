"""From episodes to INT8 graphs in a bundle: watch FP32, try a mix, narrow it until it holds, and report."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from stereonav.bundle import Bundle, Check, Floats, Graph, Quantised
from stereonav.calibration import mix, report, samples
from stereonav.calibration.install import install, new_folder
from stereonav.calibration.judge import Judge
from stereonav.calibration.mix import Mix
from stereonav.calibration.quantiser import Quantiser
from stereonav.calibration.report import BUDGET, Accuracy, GraphReport, LayerReport, Report
from stereonav.calibration.samples import Tour, Visit
from stereonav.calibration.workbench import Workbench
from stereonav.engines.loading import Unchecked
from stereonav.engines.verify import LIMITS, verify
from stereonav.errors import InputError
from stereonav.policy.policy import Policy
from stereonav.policy.stages import DEPTH_GRAPHS

log = logging.getLogger(__name__)

_MOST_ROUNDS = 6
# Another device rounds some values the other way, which redraws the noise but does not make it larger.
_LIMIT_FACTOR, _LARGEST_LIMIT = 2, 0.5


@dataclass(frozen=True)
class _Trial:
    mix: Mix
    errors: dict[str, float]
    accuracy: Accuracy
    rounds: int


def calibrate(
    root: Path | str,
    episodes: Path | str,
    *,
    instruction: str | None = None,
    decisions: int = samples.DECISIONS,
    search: bool = True,
    budget: Accuracy = BUDGET,
    replace: bool = False,
) -> Report:
    """Gives the bundle new INT8 graphs. Until it has finished, the bundle stays as it was.

    Graphs that miss the budget take the place of ones that hold it only with `replace`.
    """
    Bundle(root).graphs("fp32")
    seen, held_out = samples.choose_visits(Path(episodes), instruction, decisions)
    with new_folder(Path(root)) as folder:
        # Read under the lock, as another calibration may have just changed the manifest.
        bundle = Bundle(root)
        scratch = f"{folder}/scratch"
        quantisers, judge = _watch(bundle, seen, held_out, bundle.root / scratch)
        trial = _search(quantisers, judge, bundle, scratch, budget, _MOST_ROUNDS if search else 1)
        graphs = [
            graph
            for name in trial.mix
            for graph in _write(bundle, folder, name, quantisers[name], trial, judge.check(name))
        ]
        shutil.rmtree(bundle.root / scratch)
        result = _report(
            bundle, quantisers, graphs, trial, budget, (samples.count(seen), samples.count(held_out))
        )
        if bundle.manifest.int8_within_budget and not (result.within_budget or replace):
            return result.model_copy(update={"installed": False})
        (bundle.root / folder / report.FILE).write_text(
            result.model_dump_json(indent=1) + "\n", encoding="utf-8"
        )
        install(bundle, folder, graphs, result.within_budget)
    log.info("The report is kept in %s", bundle.root / folder / report.FILE)
    return result


def _watch(
    bundle: Bundle, seen: Sequence[Visit], held_out: Sequence[Visit], scratch: Path
) -> tuple[dict[str, Quantiser], Judge]:
    """All that runs in FP32."""
    bench = Workbench()
    with Policy(bundle, backend=Unchecked(bench), precision="fp32") as policy:
        samples.rehearse(policy, [*seen, *held_out])
        quantisers, tour = _quantisers(bundle), Tour(policy)
        log.info("Learning from %d decisions, on %s", samples.count(seen), bench.identity["device"])
        bench.runner = lambda graph, program, inputs: quantisers[graph.name].watch(program, inputs)
        # Depth stays in floating point. It is asked for so that the decoder finishes the rows that it reads.
        bench.skipped = DEPTH_GRAPHS
        for _ in tour.ready_to_decide(seen, "calibrating"):
            policy.decide(depth=True)
        bench.skipped = ()
        log.info("Running FP32 on %d held-out decisions", samples.count(held_out))
        judge = Judge(bundle, held_out, {name: q for name, q in quantisers.items() if q.layers}, scratch)
        judge.run_reference(tour, bench)
    return quantisers, judge


def _quantisers(bundle: Bundle) -> dict[str, Quantiser]:
    quantisers = {}
    for graph in bundle.manifest.graphs:
        if not graph.quantised and graph.name not in DEPTH_GRAPHS:
            bundle.verify(graph.file, graph.weights_file)
            weights = bundle.root / graph.weights_file
            # ONNX refuses to read weights through a link, and would do so only after the FP32 runs.
            if weights.is_symlink() or weights.stat().st_nlink > 1:
                raise InputError(f"{weights} is a link, or has one; calibrate a plain copy of the bundle")
            if graph.precision == "fp32":
                quantisers[graph.name] = Quantiser(bundle.root / graph.file, mix.coverage(bundle.config))
    if not any(each.layers for each in quantisers.values()):
        raise InputError(f"{bundle.root} has no layer whose sizes suit INT8; use it as it is")
    return quantisers


def _in_int8(source: Graph, folder: str, floats: Floats, limit: float) -> Graph:
    quantised = Quantised(folder=folder, floats=floats, limit=limit, small_pairs=True)
    return source.model_copy(update={"precision": "int8", "quantised": quantised})


def _search(
    quantisers: Mapping[str, Quantiser],
    judge: Judge,
    bundle: Bundle,
    scratch: str,
    budget: Accuracy,
    most: int,
) -> _Trial:
    defaults = {
        name: mix.default(each.errors, each.harms, [layer.is_conv for layer in each.layers])
        for name, each in quantisers.items()
    }
    current: Mix = {name: layers for name, layers in defaults.items() if layers}
    if not current:
        raise InputError(f"every layer of {bundle.root} would lose too much in INT8; use it as it is")
    previous: Mix = {}
    graphs: dict[str, Graph] = {}
    for number in range(1, most + 1):
        log.info("Round %d: trying %d layers in INT8", number, sum(map(len, current.values())))
        for name in [name for name in graphs if current.get(name) != previous[name]]:
            shutil.rmtree((bundle.root / graphs.pop(name).file).parent)
        for name in [name for name in current if name not in graphs]:
            source = bundle.graphs("fp32")[name]
            graphs[name] = _in_int8(source, f"{scratch}/{name}-{number}", "fp32", _LARGEST_LIMIT)
            quantisers[name].write(
                current[name], {bundle.root / source.file: bundle.root / graphs[name].file}
            )
            log.info("%s: relative error %.1e", name, judge.graph_error(graphs[name]))
        errors = {name: judge.graph_error(graph) for name, graph in graphs.items()}
        trial = _Trial(current, errors, judge.accuracy(graphs.values()), number)
        if not (misses := trial.accuracy.misses(budget)):
            break
        log.info("Round %d missed the budget in %s", number, ", ".join(misses).replace("_", " "))
        expected = {name: each.harms for name, each in quantisers.items()}
        previous, current = current, mix.narrowed(current, expected, errors, trial.accuracy, budget)
        if not current:
            break
    for graph in graphs.values():
        shutil.rmtree((bundle.root / graph.file).parent)
    return trial


def _write(
    bundle: Bundle, folder: str, name: str, quantiser: Quantiser, trial: _Trial, check: Check
) -> list[Graph]:
    """A graph for each floating-point precision, and the real run by which `build` accepts their engines."""
    log.info("Writing and checking %s", name)
    graphs, targets = [], {}
    kinds: list[Floats] = ["fp32", "fp16"] if "fp16" in bundle.precisions else ["fp32"]
    for floats in kinds:
        source = bundle.graphs(floats)[name]
        limit = min(_LIMIT_FACTOR * trial.errors[name] + LIMITS[floats], _LARGEST_LIMIT)
        graphs.append(_in_int8(source, folder, floats, limit))
        targets[bundle.root / source.file] = bundle.root / graphs[-1].file
    quantiser.write(trial.mix[name], targets)
    narrowest = graphs[-1]
    inputs = {key: values.astype(narrowest.inputs[key].dtype) for key, values in check.inputs.items()}
    Check(inputs, check.expected).save(bundle.root, narrowest)
    # The rounds ran FP32 around the INT8 layers. This finds a value that FP16 cannot hold.
    if trial.errors[name] * _LIMIT_FACTOR < _LARGEST_LIMIT:
        with closing(Workbench()) as bench:
            verify(bench, bench.load(bundle.root, narrowest), bundle.root, narrowest, quick=True)
    return graphs


def _report(
    bundle: Bundle,
    quantisers: Mapping[str, Quantiser],
    written: Sequence[Graph],
    trial: _Trial,
    budget: Accuracy,
    decisions: tuple[int, int],
) -> Report:
    columns: dict[str, dict[str, Graph]] = {p: bundle.graphs(p) for p in bundle.precisions if p != "int8"}
    columns["int8"] = columns.get("fp16", columns["fp32"]) | {graph.name: graph for graph in written}
    int8_work = {name: each.work(trial.mix.get(name, ())) for name, each in quantisers.items()}
    graphs = {}
    for name in columns["fp32"]:
        quantiser = quantisers.get(name)
        layers = zip(quantiser.layers, quantiser.recipes, quantiser.errors, strict=True) if quantiser else ()
        graphs[name] = GraphReport(
            error=trial.errors.get(name, 0),
            int8_share=int8_work[name] / quantisers[name].work() if name in trial.mix else 0,
            bytes={
                key: (bundle.root / each[name].weights_file).stat().st_size for key, each in columns.items()
            },
            layers=[
                LayerReport(
                    shape=layer.shape,
                    int8=number in trial.mix.get(name, ()),
                    per_token=recipe.offset is not None,
                    error=error,
                )
                for number, (layer, recipe, error) in enumerate(layers)
            ],
        )
    return Report(
        demo=bundle.config.demo,
        within_budget=not trial.accuracy.misses(budget),
        accuracy=trial.accuracy,
        budget=budget,
        calibration_decisions=decisions[0],
        held_out_decisions=decisions[1],
        rounds=trial.rounds,
        int8_share=sum(int8_work.values()) / sum(each.work() for each in quantisers.values()),
        bytes={key: sum(graph.bytes[key] for graph in graphs.values()) for key in columns},
        graphs=graphs,
    )
