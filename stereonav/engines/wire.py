"""ONNX files in protocol buffers' wire format, since the robot has no onnx package."""

from collections.abc import Iterator, Mapping

from stereonav.bundle import Graph

Field = tuple[int, int | bytes]

# The numbers are onnx.proto's.
TYPES = {"float32": 1, "int8": 3, "float16": 10}
_GRAPH = 7
_NODE, _INPUT, _OUTPUT, _VALUE_INFO = 1, 11, 12, 13
_NODE_INPUT, _NODE_OUTPUT, _OPERATOR, _ATTRIBUTE = 1, 2, 4, 5
_NAME, _TYPE, _TENSOR_TYPE, _ELEMENT = 1, 2, 1, 1
_VARINT, _BYTES = 0, 2


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def message(*fields: Field) -> bytes:
    return b"".join(
        _varint(number << 3 | _VARINT) + _varint(value)
        if isinstance(value, int)
        else _varint(number << 3 | _BYTES) + _varint(len(value)) + value
        for number, value in fields
    )


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while True:
        number |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return number, at


def _fields(data: bytes) -> Iterator[Field]:
    """Models, graphs, nodes and types hold only integers and bytes."""
    at = 0
    while at < len(data):
        key, at = _read_varint(data, at)
        value, at = _read_varint(data, at)
        if key & 7 == _VARINT:
            yield key >> 3, value
        else:
            yield key >> 3, data[at : at + value]
            at += value


def _all(data: bytes, number: int) -> list[bytes]:
    return [value for key, value in _fields(data) if key == number and isinstance(value, bytes)]


def _replaced(data: bytes, value: int | bytes, *path: int) -> bytes:
    """With `value` in the field that `path` leads to."""
    if len(path) > 1:
        value = _replaced(_all(data, path[0])[0], value, *path[1:])
    return message(*[(key, value if key == path[0] else old) for key, old in _fields(data)])


def operators(model: bytes) -> set[str]:
    nodes = _all(_all(model, _GRAPH)[0], _NODE)
    return {_all(node, _OPERATOR)[0].decode() for node in nodes}


def _cast(source: bytes, target: bytes, dtype: str) -> Field:
    to = message((1, b"to"), (3, TYPES[dtype]), (20, 2))  # Its name, its value, and the kind INT.
    return _NODE, message(
        (_NODE_INPUT, source), (_NODE_OUTPUT, target), (_OPERATOR, b"Cast"), (_ATTRIBUTE, to)
    )


def _renamed(data: bytes, numbers: tuple[int, ...], names: Mapping[int | bytes, bytes]) -> bytes:
    return message(*[(key, names.get(old, old) if key in numbers else old) for key, old in _fields(data)])


def with_casts(model: bytes, graph: Graph) -> bytes:
    """An FP32 model that takes and gives FP16 wherever `graph` says so, under the same names."""
    halves = [name for name, tensor in graph.tensors.items() if tensor.dtype == "float16"]
    inner: dict[int | bytes, bytes] = {name.encode(): f"{name}.fp32".encode() for name in halves}
    first, last = [], []
    for name in halves:
        outer = name.encode()
        if name in graph.inputs:
            first.append(_cast(outer, inner[outer], "float32"))
        else:
            last.append(_cast(inner[outer], outer, "float16"))
    body = []
    for key, value in _fields(_all(model, _GRAPH)[0]):
        if isinstance(value, bytes):
            if key == _NODE:
                value = _renamed(value, (_NODE_INPUT, _NODE_OUTPUT), inner)
            elif key == _VALUE_INFO:
                value = _renamed(value, (_NAME,), inner)
            elif key in (_INPUT, _OUTPUT) and _all(value, _NAME)[0] in inner:
                value = _replaced(value, TYPES["float16"], _TYPE, _TENSOR_TYPE, _ELEMENT)
        body.append((key, value))
    return _replaced(model, message(*first, *body, *last), _GRAPH)
