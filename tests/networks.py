"""Small graphs, and the sizes of networks."""


def count_parameters(module, trainable=False):
    return sum(one.numel() for one in module.parameters() if one.requires_grad or not trainable)


def timm_graph(name="resnet18.a1_in1k", strides=(4, 8)):
    return {
        "nc": 2,
        "anchors": 2,
        "backbone": [
            [-1, 1, "Timm", [name, list(strides)]],
            [0, 1, "Pick", [0]],
            [0, 1, "Pick", [1]],
        ],
        "head": [[[1, 2], 1, "Detect", ["nc", "anchors"]]],
    }


TINY_DENSE = {
    "nc": 2,
    "backbone": [[-1, 1, "Conv", [width, 3, 2]] for width in (8, 16, 32)],
    "head": [[-1, 1, "Conv", [32, 3, 2]], [[2, 3], 1, "Dense", ["nc", 32, 2]]],
}
