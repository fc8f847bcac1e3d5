"""Configs and checkpoints from anyone: no code runs, nothing is fetched, and limits hold."""

import json
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from commands import as_json, mistake

from jdet_ses.config.limits import least_parameters
from jdet_ses.config.loading import load_config, load_recipe
from jdet_ses.config.yaml_files import MAX_DEPTH, MAX_SIZE, read_yaml
from jdet_ses.data.pixels.images import write_image
from jdet_ses.engine.build import build_model
from jdet_ses.engine.checkpoint import load_checkpoint
from jdet_ses.engine.weights import initialize
from jdet_ses.errors import CheckpointError, ConfigError

TINY = load_recipe("generated").finetune


def laughs(first, repeat):
    levels = (f"a{n + 1}: &a{n + 1} {repeat(', '.join([f'*a{n}'] * 9))}" for n in range(12))
    return "\n".join([f"a0: &a0 {first}", *levels])


YAML = {
    "aliases": (laughs("[x]", "[{}]".format), r":\d+: aliases expand"),
    "merges": (laughs("{x: 1}", "{{<<: [{}]}}".format), r":\d+: aliases expand"),
    "long text": (f"a: &a {'x' * 9999}\nb: [{'*a, ' * 9999}]", ":2: aliases expand"),
    "loop": ("x: 1\na: &a [*a]", ":2: an alias is inside its own value"),
    "nesting": ("a: " + "[" * 100_000, ":1: values nest deeper"),
    "nesting by alias": (
        "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)),
        f":{MAX_DEPTH}: values nest deeper",
    ),
    "size": ("#" * (MAX_SIZE + 1), " is over the limit of 256 KB"),
    "base 60": ("a: 1" + ":0" * 100_000, ":1: this number is too long"),
    "date": ("x: 1\na: 2024-13-45", ":2: '2024-13-45' is not a valid timestamp"),
    "tag": ("a: !!bool maybe", ":1: 'maybe' is not a valid bool"),
    "code": ("a: !!python/object/apply:os.getcwd []", ":1: not valid YAML"),
    "list as key": ("? [a]\n: 1", ":1: a key must be"),
    "tab": ("a:\n\tb: 1", ":2: not valid YAML.*the tab with spaces"),
    "no-break space": ("a:\xa0b\nc: 1", ":2: not valid YAML.*the no-break space"),
    "binary": ("a: \0", " is not valid YAML.*UTF-8"),
}


@pytest.mark.parametrize("case", YAML)
def test_bad_yaml_is_refused_by_line(tmp_path, case):
    text, message = YAML[case]
    (tmp_path / "a.yaml").write_bytes(text.encode())
    with pytest.raises(ConfigError, match=rf"a\.yaml{message}"):
        read_yaml(tmp_path / "a.yaml")


def test_ordinary_aliases_work_and_scalars_can_stay_text(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &a {0: no, 1: 007}\nb: {<<: *a, 1: 1.50}")
    assert read_yaml(tmp_path / "a.yaml")["b"] == {0: False, 1: 1.5}
    assert read_yaml(tmp_path / "a.yaml", as_text=True)["b"] == {"0": "no", "1": "1.50"}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.width=8192", "parameters, and the limit is 1,000,000,000"),
        ("model.tower_depth=1000000", "less than or equal to 64"),
        ("model.max_detections=10000000000", "less than or equal to 100000"),
        (f"model.anchors.angles={[0] * 999}", "anchors on each cell"),
        ("data.scales=[1000]", "scales from"),
        ("data.val_split=../other", "inside the data set"),
        ("data.val_split=/etc", "inside the data set"),
        ("data.train_splits=['https://example.invalid/a']", "inside the data set"),
        ("model=" + "[" * 999, "nest deeper"),
    ],
    ids=lambda text: text[:24],
)
def test_absurd_settings_are_refused(override, message):
    with pytest.raises(ConfigError, match=message):
        load_config("quick/a2s_det", [override])


def test_extends_stays_local_and_finite(tmp_path):
    for index in range(20):
        (tmp_path / f"{index}.yaml").write_text(f"extends: {index + 1}.yaml")
    (tmp_path / "20.yaml").write_text("extends: https://example.invalid/a.yaml")
    with pytest.raises(ConfigError, match="over 16 ancestors"):
        load_config(tmp_path / "0.yaml")
    with pytest.raises(ConfigError, match="neither a file nor a shipped config"):
        load_config(tmp_path / "20.yaml")


@pytest.mark.parametrize("name", ["ses_net", "s2anet", "a2s_det", "gliding_ses"])
def test_the_bound_on_parameters_never_refuses_a_real_model(name):
    model = load_config(f"quick/{name}").model.model_copy(update={"backbone": TINY.model.backbone})
    for classes in (1, 200):
        held = sum(var.numel() for var in build_model(model, classes).state_dict().values())
        assert held / 10 < least_parameters(model, classes) <= held


def write_checkpoint(path, weights=None, class_names=("ship",), **changes):
    """`changes` are to the sections of the tiny detector's config."""
    config = {key: part | changes.get(key, {}) for key, part in TINY.model_dump().items()}
    run = {"step": 1, "steps": 1, "seconds": 1, "data_digest": "", "init_digest": None}
    run |= {"config": config, "class_names": class_names, "pretrained": []}
    tensors = {f"model.{name}": array for name, array in (weights or {}).items()}
    safetensors.numpy.save_file(
        tensors, path, {"jdet_ses.format": "2", "jdet_ses.run": json.dumps(run)}
    )


def write_header(path, header, length=None):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes((length or len(text)).to_bytes(8, "little") + text)


def tensor(shape, end=0, dtype="F32"):
    return {"a": {"dtype": dtype, "shape": shape, "data_offsets": [0, end]}}


def write_sparse(path):
    with path.open("wb") as file:
        file.truncate(17 << 30)


CHECKPOINTS = {
    "wide": (lambda path: write_checkpoint(path, model={"width": 2048}), "but it holds 0"),
    "wider": (lambda path: write_checkpoint(path, model={"width": 8192}), "the limit is"),
    "scale": (lambda path: write_checkpoint(path, data={"scales": [1e6]}), "scales from"),
    "split": (lambda path: write_checkpoint(path, data={"val_split": "/etc"}), "inside the data"),
    "no classes": (lambda path: write_checkpoint(path, class_names=[]), "class names"),
    "null": (lambda path: write_checkpoint(path, class_names=["a\0"]), "class names"),
    "many errors": (lambda path: write_checkpoint(path, class_names=[0] * 300_000), "class_names"),
    "long header": (lambda path: write_header(path, {}, 2**62), "header is over the limit"),
    "deep header": (lambda path: write_header(path, b'{"a":' + b"[" * 10**6), "cannot be read"),
    "huge tensor": (lambda path: write_header(path, tensor([2**38], 2**40)), "cannot be read"),
    "huge shape": (lambda path: write_header(path, tensor([0, 2**62, 2**62])), "cannot be read"),
    "odd dtype": (lambda path: write_header(path, tensor([0], 0, "F8_E4M3")), "cannot be read"),
    "empty": (lambda path: path.touch(), "cannot be read"),
    "huge file": (write_sparse, "over the limit of 16 GB"),
}

CAPPED = """
import resource, sys
from pathlib import Path
from jdet_ses.config.loading import load_config
from jdet_ses.engine.checkpoint import load_checkpoint
from jdet_ses.errors import UserError

resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in map(Path, sys.argv[1:]):
    try:
        (load_config if path.suffix == ".yaml" else load_checkpoint)(path)
    except UserError as error:
        print(ascii(str(error)))
"""


def test_hostile_files_are_refused_under_a_memory_cap(tmp_path):
    expected = {}
    for index, (write, message) in enumerate(CHECKPOINTS.values()):
        write(path := tmp_path / f"{index}.safetensors")
        expected[path] = message
    for index, (text, _) in enumerate(YAML.values()):
        (path := tmp_path / f"{index}.yaml").write_bytes(text.encode())
        expected[path] = path.name
    command = [sys.executable, "-c", CAPPED, *expected]
    result = subprocess.run(command, capture_output=True, text=True)
    for path in expected:
        path.unlink()
    assert result.returncode == 0, result.stderr
    for (path, message), line in zip(expected.items(), result.stdout.splitlines(), strict=True):
        assert str(path) in line and message in line


def test_a_pickle_is_never_opened(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "a.safetensors").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(CheckpointError, match="pickle"):
        load_checkpoint(tmp_path / "a.safetensors")
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def offline(monkeypatch):
    """Fails the test on any attempt to reach a network."""

    def refuse(*arguments, **_):
        pytest.fail(f"tried to fetch {arguments}")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)


def test_a_url_is_not_starting_weights(offline):
    with pytest.raises(CheckpointError, match="never fetched"):
        initialize(None, "https://example.invalid/model.safetensors", [])


def test_a_checkpoints_names_reach_no_network_and_no_other_folder(tmp_path, offline):
    names = ["../../up", str(tmp_path / "absolute"), "..", "<script>\x1b[2J"]
    weights = {k: v.numpy() for k, v in build_model(TINY.model, len(names)).state_dict().items()}
    path, data, out = tmp_path / "a.safetensors", tmp_path / "data", tmp_path / "deep/down/out"
    changes = {"train": {"init": "someone/weights"}, "model": {"min_score": 0, "max_detections": 9}}
    write_checkpoint(path, weights, names, **changes)
    write_image(data / "val/images/P1.png", np.zeros((128, 128, 3), np.uint8))
    (data / "val/labelTxt").mkdir()
    (data / "val/labelTxt/P1.txt").write_text("0 0 9 0 9 9 0 9 ship 0\n")
    before = set(tmp_path.rglob("*"))

    score = as_json("evaluate", path, "--data", data, "--out", out)
    as_json("predict", path, data / "val/images", "--out", out / "found")
    assert (score["unknown_classes"], score["diagnosis"]["cause"]) == (
        ["ship"],
        "no_shared_classes",
    )
    assert "<script>" not in (out / "evaluation.html").read_text()
    written = {file for file in set(tmp_path.rglob("*")) - before if file.is_file()}
    assert written == {file for file in out.rglob("*") if file.is_file()}
    assert len(list(out.glob("found/Task1_*.txt"))) == len(names)
    assert "is a file" in mistake("evaluate", path, "--data", data, "--out", path)
