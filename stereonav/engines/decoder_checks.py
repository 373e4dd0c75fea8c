"""A decoder graph's check: a few real tokens, from which a run of any shape is made.

Given what its attention returns, a token's outputs depend on nothing else in the run. So the check keeps no
history. A run gets a made-up one whose attention comes to the real result, but only if all of it is read.
"""

from collections.abc import Collection, Mapping

import numpy as np

from stereonav.bundle import CHECK_SAMPLES, MASKED, Check, Graph

Arrays = dict[str, np.ndarray]

_TOKENS = 32
_KEYS_PER_QUERY = 8
# In units of the real result's size: how far each value is from it, and how far those that are masked.
# Louder values would magnify FP16's rounding of the scores.
_SPREAD, _DECOY = 3, 16
_ROW_WISE = ("x", "positions", "turns", "queries")


def applies_to(inputs: Collection[str]) -> bool:
    return "spans" in inputs or "queries" in inputs


def _mask(visible: np.ndarray, sharing: int) -> np.ndarray:
    return np.where(visible, np.float16(0), np.float16(MASKED)).reshape(-1, sharing)


def _mask_of(spans: np.ndarray, new: int, sharing: int) -> np.ndarray:
    queries = np.arange(new).repeat(sharing)[:, None]
    return _mask((spans[:, 0] <= queries) & (queries < spans[:, 1]), sharing)


def _spread(count: int, length: int) -> np.ndarray:
    """So many indices, the first and the last included."""
    return np.linspace(0, length - 1, count).round().astype(int)


def compact(inputs: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray]) -> tuple[Arrays, Arrays]:
    """A smaller run with the same results, in which each query sees one key, whose value is its result."""
    finished = inputs.get("rows", np.arange(len(inputs["x"])))
    distinct = np.unique(finished, return_index=True)[1]
    widest = max(values[0].size for values in outputs.values())
    chosen = distinct[_spread(min(_TOKENS, CHECK_SAMPLES // widest, len(distinct)), len(distinct))]
    few = {name: inputs[name][finished[chosen]] for name in _ROW_WISE if name in inputs}
    results = {name: values[chosen] for name, values in outputs.items()}
    order = np.arange(len(chosen), dtype=np.int32)
    if "spans" in inputs:
        few["spans"] = np.stack([order, np.full_like(order, len(order))], 1)
        results["mask"] = _mask_of(few["spans"], len(order), outputs["mask"].shape[1])
        return few, results
    few["values"] = results["attended"].reshape(-1, *inputs["values"].shape[1:])
    few["keys"] = inputs["keys"][_spread(len(few["values"]), len(inputs["keys"]))]
    few["mask"] = _mask(np.eye(len(few["values"]), dtype=bool), inputs["mask"].shape[1])
    return few | ({"rows": order} if "rows" in inputs else {}), results


def _history(
    queries: np.ndarray, results: np.ndarray, total: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keys, values, and which keys each query sees: a few of its own, from the first row to the last."""
    count, heads, size = queries.shape
    own = min(_KEYS_PER_QUERY, total // count)
    places = _spread(own * count, total).reshape(own, count)
    loudness = np.sqrt(np.mean(np.square(results)))
    # Scores of about ±1, whatever the queries' lengths.
    lengths = np.maximum(np.linalg.norm(queries, axis=2, keepdims=True), 1e-2)
    own_keys = (random.standard_normal((own, *queries.shape)) / lengths).astype(np.float16)
    shares = np.exp((own_keys * queries).sum(3, keepdims=True))
    noise = _SPREAD * loudness * random.standard_normal(own_keys.shape)
    noise -= (shares * noise).sum(0) / shares.sum(0)
    keys = own_keys.reshape(-1, heads, size)[np.arange(total) % (own * count)]
    values = np.full((total, heads, size), _DECOY * loudness, np.float32)
    keys[places], values[places] = own_keys, results + noise
    visible = np.zeros((count, total), bool)
    visible[np.arange(count), places] = True
    return keys, values, visible


def expand(graph: Graph, check: Check, run: Mapping[str, int]) -> tuple[Arrays, Arrays]:
    """The inputs of a run with these lengths, and its whole outputs."""
    random, new, total = np.random.default_rng(0), run["new"], run["total"]
    sharing, stored = graph.tensors["mask"].shape[1], len(check.inputs["x"])
    # A short history has room for the keys of only a few tokens.
    used = min(stored, new, max(total // (2 * sharing), 1))
    tokens = random.permutation(np.arange(new) % used)
    inputs = {name: check.inputs[name][tokens] for name in _ROW_WISE if name in graph.inputs}
    finished = tokens
    if "rows" in graph.inputs:
        inputs["rows"] = random.permutation(_spread(run["wanted"], new))
        finished = tokens[inputs["rows"]]
    expected = {
        name: check.expected[name].reshape(stored, *spec.shape[1:])[finished]
        for name, spec in graph.outputs.items()
        if name != "mask"
    }
    if "spans" in graph.inputs:
        inputs["spans"] = np.sort(random.integers(0, new + 1, (total, 2)))
        # As in a real run, most keys are seen by every query or by none.
        inputs["spans"][: total - new] = np.outer(random.random(total - new) < 0.8, (0, new))
        expected["mask"] = _mask_of(inputs["spans"], new, sharing)
    else:
        shape = (used * sharing, *graph.inputs["keys"].shape[1:])
        queries, results = (
            each.reshape(stored, -1)[:used].reshape(shape).astype(np.float32)
            for each in (check.inputs["queries"], check.expected["attended"])
        )
        inputs["keys"], inputs["values"], visible = _history(queries, results, total, random)
        inputs["mask"] = _mask(visible.reshape(used, -1)[tokens], sharing)
    return {
        name: inputs[name].astype(spec.dtype, copy=False) for name, spec in graph.inputs.items()
    }, expected
