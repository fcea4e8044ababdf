"""An observation's images go into blobs, so that a journal file stays quick to read."""

import base64

from envserver.journal.blobs import Blobs
from envserver.journal.records import KeptImage, Result
from envserver_protocol.replies import StepObservation
from envserver_protocol.results import Image


def keep_images(observation: StepObservation, blobs: Blobs) -> list[KeptImage]:
    return [
        KeptImage(
            media_type=image.media_type, content=blobs.keep_by_hash(base64.b64decode(image.data))
        )
        for image in (observation.result.images if observation.result else ())
    ]


def without_images(observation: StepObservation) -> StepObservation:
    return _with(observation, [])


def observation_of(result: Result, blobs: Blobs) -> StepObservation:
    """As it was sent."""
    images = [Image.of(blobs.read(kept.content) or b"", kept.media_type) for kept in result.images]
    return _with(result.observation, images)


def _with(observation: StepObservation, images: list[Image]) -> StepObservation:
    if observation.result is None or observation.result.images == images:
        return observation
    result = observation.result.model_copy(update={"images": images})
    return observation.model_copy(update={"result": result})
