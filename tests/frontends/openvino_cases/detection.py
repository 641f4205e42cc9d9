"""The first and last steps of detectors."""

import numpy as np

from tests.frontends.openvino_cases.table import BOTH, case
from tests.frontends.openvino_models import f32, i64, op


def boxes(m, *shape):
    corner = m.uniform(0, 0.6, *shape, 2)
    return np.concatenate([corner, corner + m.uniform(0.2, 0.4, *shape, 2)], -1)


case(
    "nms",
    lambda m, code, ordered: op.non_max_suppression(
        m.given(boxes(m, 2, 20)),
        m.positive(2, 3, 20),
        i64(6),
        f32(0.3),
        f32(0.4),
        None,
        code,
        ordered,
    ),
    code=["corner", "center"],
    ordered=BOTH,
)
SIZES = i64([2, 3]), i64([30, 50])
case(
    "priors",
    lambda m, step, order: (
        op.prior_box(
            *SIZES,
            {
                "min_size": [8.0, 12.0],
                "max_size": [16.0, 20.0],
                "aspect_ratio": [1.0, 2.0],
                "flip": True,
                "clip": order,
                "step": step,
                "offset": 0.3,
                "variance": [0.1, 0.1, 0.2, 0.2],
                "min_max_aspect_ratios_order": order,
            },
        )
        + m.x(1)
    ),
    step=[0.0, 12.0],
    order=BOTH,
)
case(
    "clustered",
    lambda m, step: (
        op.prior_box_clustered(
            *SIZES,
            {
                "width": [8.0, 30.0],
                "height": [9.0, 4.0],
                "clip": True,
                "step": step,
                "offset": 0.3,
                "variance": [0.3],
            },
        )
        + m.x(1)
    ),
    step=[0.0, 12.0],
)


def detections(m, code, candidates, most):
    priors = f32([[boxes(m, 30).reshape(-1), np.tile([0.1, 0.1, 0.2, 0.2], 30)]])
    settings = {
        "code_type": f"caffe.PriorBoxParameter.{code}",
        "top_k": candidates,
        "keep_top_k": [most],
    }
    settings |= {
        "nms_threshold": 0.3,
        "confidence_threshold": 0.4,
        "normalized": True,
        "background_label_id": 1,
        "clip_after_nms": most > 9,
    }
    return op.detection_output(
        m.given(m.uniform(-0.5, 0.5, 2, 120)), m.positive(2, 120), priors, settings
    )


case("detections", detections, code=["CORNER", "CENTER_SIZE"], candidates=[-1, 6], most=[-1, 9, 50])
case(
    "yolo",
    lambda m, softmax: op.region_yolo(m.x(2, 16, 3, 3), 4, 3, 2, softmax, [0, 1], 1, 3),
    softmax=BOTH,
)
