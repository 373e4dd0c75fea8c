"""The next wider precision of a graph, with the same inputs and outputs so that its neighbours stay."""

from stereonav.bundle import Bundle, Graph


def wider(bundle: Bundle, graph: Graph) -> Graph | None:
    if graph.quantised:
        return bundle.graphs(graph.quantised.floats)[graph.name]
    if graph.precision == "fp16" and "fp32" in bundle.precisions:
        boundary = {"inputs": graph.inputs, "outputs": graph.outputs}
        return bundle.graphs("fp32")[graph.name].model_copy(update=boundary)
    return None


def needs_casts(graph: Graph) -> bool:
    """Whether it is an FP32 graph among FP16 ones, whose back end must convert at its boundary."""
    return graph.precision == "fp32" and any(tensor.dtype == "float16" for tensor in graph.tensors.values())
