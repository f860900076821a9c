"""Opening a `.teamnb` file to replay it."""

import weakref

from teamnb.agents.replay.recording import Recording
from teamnb.domain.records import Actor, Holder
from teamnb.domain.settings import Settings
from teamnb.exports import File, archive, path_of
from teamnb.exports.copy import blank
from teamnb.store.transaction import Tx


def recording_in(file: File) -> Recording:
    path, db = path_of(file, "replay="), blank()
    try:
        room, checksum = archive.read(path, db)
        recording = Recording(Tx(db, path.parent, Settings(), Holder(""), Actor(room), {}), checksum[:16], path.name)
    except BaseException:
        db.close()
        raise
    weakref.finalize(recording, db.close)
    return recording
