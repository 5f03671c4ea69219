"""The export loop: spans of episodes into volumes, each of which is kept once it is finished."""

import functools
import itertools
from collections.abc import Iterator

from agora.adapters.opening import open_data
from agora.base.documents import Json, digest_of
from agora.base.errors import needing_extra
from agora.base.progress import SILENT, Progress
from agora.formats.export.config import ExportConfig
from agora.formats.export.contents import Contents, Survey
from agora.formats.export.staging import Staging, upload_export
from agora.formats.export.writer import Span, SpanQueue, Writer
from agora.store.files.drafts import sole_writer
from agora.store.files.folders import Folder, Location


def export(
    path: Location,
    out: Location,
    config: ExportConfig,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Json:
    """Write a capture or a dataset in another format, and return what was written and lost.

    `out` appears whole or not at all. The same call finishes an interrupted export, and leaves a
    finished one alone.
    """
    data = open_data(Folder.at(path).uncached())
    if config.format != "webdataset":
        data.need_actions(f"the {config.format} format")
    settings = config.settings() | {"source_digest": data.digest, "source_rate": data.rate}
    settings["source_schema"] = digest_of([list(data.schema["action_space"]), data.schema])
    if not (root := Folder.at(out)).local:
        make = functools.partial(export, path, config=config, progress=progress)
        with sole_writer(root):
            return upload_export(root, settings, overwrite, make, progress)
    staging = Staging(out, settings, overwrite)
    with staging.held():
        if summary := staging.finished():
            progress.note(f"{out} already holds this export")
            return summary
        contents = Contents(Survey(data, config.splits, progress))
        writer = _writer(contents, config)
        staging.resume()
        _write(contents, writer, staging, progress)
        writer.finish(staging.folder, staging.receipts)
        summary = {"format": config.format} | contents.summary(writer.losses, writer.notes)
        return staging.publish(summary)


def _writer(contents: Contents, config: ExportConfig) -> Writer:
    if config.format == "minari":
        with needing_extra("export"):
            from agora.formats.export.minari import MinariWriter
        return MinariWriter(contents, config)
    if config.format == "lerobot":
        from agora.formats.export.lerobot import LeRobotWriter

        return LeRobotWriter(contents, config)
    from agora.formats.export.webdataset import WebDatasetWriter

    return WebDatasetWriter(contents, config)


def _write(contents: Contents, writer: Writer, staging: Staging, progress: Progress) -> None:
    done = sum(receipt["steps"] for receipt in staging.receipts)
    if done:
        progress.note(f"Keeping the {done:,} steps that an earlier run exported")
    progress.begin("Exporting", contents.survey.steps - done, "steps")
    for split, positions in contents.splits.items():
        kept = sum(receipt["spans"] for receipt in staging.receipts if receipt["split"] == split)
        spans = itertools.islice(_spans(contents, positions, writer.clip_length), kept, None)
        queue = SpanQueue(split, spans, progress)
        while queue.next:
            receipt = writer.write_volume(staging.folder, queue, staging.receipts)
            staging.keep(receipt | {"split": split, **queue.taken})


def _spans(contents: Contents, positions: list[int], length: int | None) -> Iterator[Span]:
    for position in positions:
        episode = contents.data[position]
        steps = episode.frame_count - 1
        yield from (Span(episode, *ends) for ends in contents.windows(steps, length or steps))
