"""Writes tests/amica/recordings/data with SciPy, NumPy, edfio, pybv and hdf5storage."""

from pathlib import Path
from typing import Any

import edfio
import h5py
import hdf5storage
import numpy as np
import pybv
from scipy import io, signal

DATA = Path(__file__).resolve().parents[1] / "amica" / "recordings" / "data"
NAMES = ["Fz", "C3", "O2"]
RATE = 20
# In microvolts, channels by samples. tests/amica/recordings/helpers.h has the same formula.
CHANNEL, TIME = np.ogrid[:3, :60]
SIGNAL = ((TIME * TIME * 7 + TIME * 31 * (CHANNEL + 1) + CHANNEL * 13) % 201 - 100) / 4


def eeglab_fields(data: Any, trials: int = 1) -> dict[str, Any]:
    locations = np.zeros((1, 3), [(name, object) for name in ("labels", "X", "Y", "Z")])
    locations[0] = [("Fz", 60.0, 0.0, 61.0), ("C3", 0.0, 62.0, 63.0), ("O2", *[np.empty(0)] * 3)]
    events = np.zeros((1, 2), [("type", object), ("latency", object)])
    events[0] = [("tone", 7.0), ("boundary", 20.5)]
    shape = {"nbchan": 3.0, "pnts": 60 / trials, "trials": float(trials), "srate": float(RATE)}
    others = {"setname": "Zo\u00eb", "icaweights": np.empty((0, 0)), "icaact": np.ones((3, 2))}
    return shape | others | {"data": data, "chanlocs": locations, "event": events}


def mark_classes_as_matlab_does(path: Path) -> None:
    """hdf5storage pads the names of classes where MATLAB ends them, and matio minds."""

    def mark(_: str, item: Any) -> None:
        if (name := item.attrs.pop("MATLAB_class", None)) is None:
            return
        kind = h5py.h5t.C_S1.copy()
        kind.set_size(len(name))
        scalar = h5py.h5s.create(h5py.h5s.SCALAR)
        h5py.h5a.create(item.id, b"MATLAB_class", kind, scalar).write(np.array(name), mtype=kind)

    with h5py.File(path, "r+") as file:
        file.visititems(mark)


def write_eeglab() -> None:
    io.savemat(DATA / "struct.set", {"EEG": eeglab_fields("struct.fdt")})
    SIGNAL.T.astype("<f4").tofile(DATA / "struct.fdt")
    io.savemat(DATA / "old.set", {"EEG": eeglab_fields("C:\\eeg\\renamed.dat")})
    SIGNAL.astype("<f4").tofile(DATA / "old.dat")
    epochs = SIGNAL.astype("f4").reshape(3, 20, 3, order="F")
    io.savemat(DATA / "epochs.set", eeglab_fields(epochs, 3), do_compression=True)
    (DATA / "hdf5.set").unlink(missing_ok=True)
    hdf5storage.savemat(
        str(DATA / "hdf5.set"), eeglab_fields(SIGNAL), appendmat=False, store_python_metadata=False
    )
    mark_classes_as_matlab_does(DATA / "hdf5.set")


def write_edf() -> None:
    def signals(kind: Any) -> list[Any]:
        units = [("uV", 1.0), ("mV", 1e-3), ("uV", 1.0)]
        return [
            kind(
                values * scale,
                RATE,
                label=name,
                physical_dimension=unit,
                physical_range=(-250 * scale, 750 * scale),
                digital_range=(-2000, 2000),
            )
            for values, name, (unit, scale) in zip(SIGNAL, NAMES, units, strict=True)
        ]

    breathing = edfio.EdfSignal(np.arange(15.0), 5, label="Resp")
    annotations = [edfio.EdfAnnotation(1, None, "tone")]
    edfio.Edf([breathing, *signals(edfio.EdfSignal)], annotations=annotations).write(
        DATA / "mixed.edf"
    )
    status = edfio.BdfSignal(np.arange(60.0), RATE, label="Status")
    edfio.Bdf([*signals(edfio.BdfSignal), status]).write(DATA / "status.bdf")


def write_brainvision() -> None:
    for name, kind in (("int16", "binary_int16"), ("float32", "binary_float32")):
        pybv.write_brainvision(
            data=(SIGNAL + (name == "int16") * np.sign(SIGNAL) * 1e-6) * 1e-6,  # pybv truncates
            sfreq=RATE,
            ch_names=NAMES,
            fname_base=name,
            folder_out=DATA,
            resolution=0.25,
            fmt=kind,
            overwrite=True,
        )


def write_filtered() -> None:
    """Long enough for several of the filter's blocks, within a stretch and within its margins."""
    rng = np.random.default_rng(1)
    drifting = (1000 + rng.normal(size=(2, 1300)).cumsum(axis=1)).astype("f4")
    np.save(DATA / "drifting.npy", drifting)
    sections = signal.butter(4, 0.5, "highpass", fs=100, output="sos")
    stretches = [
        signal.sosfiltfilt(sections, part, padtype="even", padlen=min(600, part.shape[1] - 1))
        for part in np.split(drifting.astype("f8"), [1200], axis=1)
    ]
    np.save(DATA / "filtered.npy", np.hstack(stretches).astype("f4"))


def main() -> None:
    DATA.mkdir(exist_ok=True)
    write_eeglab()
    write_edf()
    write_brainvision()
    write_filtered()
    np.save(DATA / "rows.npy", SIGNAL)
    np.save(DATA / "columns.npy", np.ascontiguousarray(SIGNAL.T, ">f4"))
    np.save(DATA / "fortran.npy", np.asfortranarray(SIGNAL))


if __name__ == "__main__":
    main()
