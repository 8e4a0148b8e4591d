"""Synthetic disk images for detection to examine."""

from sqi.capabilities.detect import scan_host
from sqi.capabilities.detectors import parse_detectors
from sqi.capabilities.image_host import ImageHost
from sqi.documents import parse_document


class Image:
    def __init__(self, root):
        self.root = root
        root.mkdir()

    def place(self, path):
        local = self.root / path.lstrip("/")
        local.parent.mkdir(parents=True, exist_ok=True)
        return local

    def write(self, files):
        for path, text in files.items():
            self.place(path).write_text(text)

    def install(self, *paths):
        for path in paths:
            self.place(path).touch(mode=0o755)

    def link(self, path, target):
        self.place(path).symlink_to(target)

    def host(self, system="linux", **environ):
        return ImageHost(self.root, system, environ)

    def scan(self, system="linux", env=None, **settings):
        return scan(self.host(system, **(env or {})), **settings)


def scan(host, detect="", **settings):
    custom = parse_detectors(parse_document(detect, "test"), "detect")
    return scan_host(host, custom=custom, with_plugins=True, **settings)


def software_tags(scan):
    return {key for key, tag in scan.tags.items() if tag.source != "auto"}
