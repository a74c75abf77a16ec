"""The photographs on which a pretrained ViT is probed."""



from repbook.data.casts import tinted_by_class
from repbook.data.images import Images, ImageSet
from repbook.vit_sweep.settings import Settings


def photos_to_probe(images: ImageSet, settings: Settings) -> list[Images]:
    """The first `probe_images` training images, and as many test images.

    At `smoke` each class has a colour cast, since the tiny untrained model there can read little else.
    """
    photos = tinted_by_class(images) if settings.profile == "smoke" else images
    return [part[: settings.probe_images] for part in (photos.train, photos.test)]
