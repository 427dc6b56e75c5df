"""slotgpu inspect on wheels, directories and environments: what is a fault, and what is not."""
import json
import shutil

import pytest
from binaries import bundle, fatbin, library, program
from wheels import SITE, ask, elf, for_aarch64, module, package, venv, wheel, write_all

SM_90, SM_70 = fatbin("sm_90"), fatbin("sm_70")
CUDART = "libcudart.so.12"


def torch(code=SM_90):
    """As the real one, it has a plugin that cannot load, and a library with PTX for all later cards."""
    return package("torch", {
        "torch/__init__.py": "from torch._C import *\n",
        "torch/_C.so": module("_C", "libtorch_cuda.so", "libtorch_ptx.so", rpath="$ORIGIN/lib"),
        "torch/lib/libtorch_cuda.so": elf("libtorch_cuda.so", CUDART, "libc10.so", code=code, rpath="$ORIGIN"),
        "torch/lib/libtorch_ptx.so": elf("libtorch_ptx.so", code=fatbin("compute_70")),
        "torch/lib/libc10.so": elf("libc10.so", source="void _ZN3c103newEv(void) {}"),
        "torch/lib/transport.so": elf("transport.so", "libabsent.so.1"),
    }, "nvidia-cuda-runtime-cu12")


def runtime():
    return package("nvidia-cuda-runtime-cu12", {f"nvidia/cuda_runtime/lib/{CUDART}": elf(CUDART)})


def demo(*needs, requires=(), **options):
    return package("demo", {"demo/__init__.py": "", "demo/_ext.so": module("_ext", *needs, **options)}, *requires)


def test_a_working_framework_gets_a_short_yes(host):
    venv(host.directory / "env", torch(), runtime(), demo("libc10.so", CUDART))
    assert host.tool("inspect", "--gpu", "sm_90", "env").lines == [
        "env: environment with 7 programs and libraries",
        "  Note         an optional file would not run: torch/lib/transport.so needs libabsent.so.1, which is not "
        "found",
        "  GPU code     torch/lib/libtorch_cuda.so: sm_90",
        "               torch/lib/libtorch_ptx.so: compute_70",
        "  Driver       for CUDA 12 or later",
        "  Runs here    yes", "               CPU: yes", "               libraries: yes",
        "               GPU sm_90: yes, 2 files have code for it; for torch/lib/libtorch_ptx.so, a driver for CUDA 12.4"
        " or later compiles the PTX for compute_70 at the first start"]


def test_the_cards_here_and_one_that_the_framework_has_no_code_for(make_node):
    node = make_node(nvidia=1)
    report = ask(node, venv(node.directory / "good", torch(), runtime()))
    assert (report["runs"], report["verdicts"][2]["gpu"]) == ("yes", *node.pci(0))
    assert ask(node, venv(node.directory / "old", torch(SM_70), runtime()))["sm_90"] == (
        "no", "torch/lib/libtorch_cuda.so has no code for sm_90; build it with nvcc -arch=sm_90")
    assert ask(make_node(), node.directory / "good")["gpu"] == ("no", "this node has no GPU; name a card with --gpu")


@pytest.mark.parametrize("path", ["", f"{SITE}/demo", f"{SITE}/demo/_ext.so"])
def test_a_module_gets_its_frameworks_libraries_wherever_it_is_asked_about(host, path):
    env = venv(host.directory / "env", torch(), runtime(), demo("libc10.so", CUDART, code=SM_90))
    assert ask(host, env / path, "sm_90")["runs"] == "yes"
    shutil.rmtree(env / SITE / "torch")
    report = ask(host, env / path, "sm_90")
    assert report["runs"] == "no" and report["problems"][0].endswith("_ext.so needs libc10.so, which is not found")


def test_a_module_with_no_environment_leaves_its_framework_unclear(host):
    write_all(host.directory, {"_ext.so": module("_ext", "libc10.so", "libcudart.so.99")})
    assert ask(host, "_ext.so", "sm_90")["libraries"] == (
        "unclear", "libc10.so is not here, and must come from PyTorch")
    main = program(host.directory / "main", library(host.directory / "lib/libc10.so"))
    assert ask(host, main)["runs"] == "no"


def test_a_module_that_was_built_for_another_pytorch(host):
    """As in torchaudio, the module is imported on a condition, and its library is what uses PyTorch."""
    for name, problems in ("3new", []), ("3old", ["demo/libops.so was built for another PyTorch: this one lacks the "
                                                  "symbol _ZN3c103oldEv"]):
        source = f"void _ZN3c10{name}Ev(), PyErr_Clear(); void f(void) {{ _ZN3c10{name}Ev(); PyErr_Clear(); }}"
        env = venv(host.directory / name, torch(), runtime(), demo("libops.so", rpath="$ORIGIN") | {
            "demo/libops.so": elf("libops.so", "libc10.so", source=source), "demo/_more.so": module("_more"),
            "demo/__init__.py": "from . import _more\nif ops:\n    from . import _ext"})
        assert ask(host, env, "sm_90")["problems"] == problems
        assert ask(host, env / SITE / "demo/_ext.so", "sm_90")["runs"] == ("no" if problems else "yes")


def test_a_frameworks_code_for_other_cpus_and_cards_is_no_doubt(host):
    options = {"code": SM_90 * 30 + fatbin("sm_100a"), "source": """
        void ask(void) { __asm__("cpuid"); } void f(void) { __asm__("vfmaddps %xmm0, %xmm0, %xmm0, %xmm0"); }"""}
    write_all(host.directory, {"a/_ext.so": module("_ext", **options), "b/liba.so": elf("liba.so", **options)})
    reports = [ask(host, path, "sm_90") for path in ("a", "a/_ext.so", "b/liba.so")]
    assert [(report["cpu"][0], report["sm_90"][0]) for report in reports] == [
        ("yes", "yes"), ("yes", "yes"), ("unclear", "partly")]


def test_only_a_dependencys_libraries_count_and_not_a_strangers(host):
    other = package("other", {"other.libs/libshared.so": elf("libshared.so")})
    between = {path: text.replace("\n", "\r\n") for path, text in package("between", {}, "Other (>=1)").items()}
    assert ask(host, venv(host.directory / "a", other, demo("libshared.so")))["runs"] == "no"
    assert ask(host, venv(host.directory / "b", other, between, demo("libshared.so", requires=["between"])))[
        "runs"] == "yes"


def test_the_frameworks_copy_of_a_library_comes_before_the_nodes(host):
    """The tests' HIP 5 is in the loader's cache."""
    name = "libamdhip64.so.5"
    env = venv(host.directory / "env", package("torch", {f"torch/lib/{name}": elf(name)}),
               demo(name, requires=["torch"]))
    assert [(part["path"], part["found_by"]) for part in ask(host, env / SITE / "demo/_ext.so", "gfx942")["parts"]][
        1:] == [(f"{env}/{SITE}/torch/lib/{name}", "framework")]


@pytest.mark.parametrize("need, requires, runs", [
    ("libtorch_cuda.so", ["torch>=2"], "yes"), (CUDART, ["nvidia_cuda_runtime_cu12==12.8; os_name == 'posix'"], "yes"),
    ("libcublasLt.so.99", ["cuda-toolkit[cublas]==99"], "yes"), ("librmm.so", ["librmm-cu12"], "yes"),
    ("libcudart.so.11.0", ["nvidia-cuda-runtime-cu12"], "no"), ("libabsent.so.1", ["numpy", "torch"], "no"),
    ("libcudnn.so.99", ['nvidia-cudnn-cu12; extra == "cuda"'], "unclear"), ("libtorch_cuda.so", [], "unclear"),
    ("libpython3.99.so.1.0", [], "unclear"), ("libsixel.so.9", ["six"], "no"), ("libcudnn.so.99", [], "no")])
def test_what_a_wheels_dependencies_bring(host, need, requires, runs):
    report = ask(host, wheel(host.directory, demo(need, requires=requires, code=SM_90)), "sm_90")
    assert (report["kind"], report["runs"]) == ("wheel", runs)
    assert report["problems"] == [f"demo/_ext.so needs {need}, which is not found"] * (runs == "no")
    assert [entry["library"] for entry in report["expected"]] == [need] * (runs != "no")


def test_an_environment_that_lacks_a_dependency(host):
    env = venv(host.directory / "env", demo("libc10.so", requires=["torch"]))
    assert ask(host, env)["runs"] == "no"
    write_all(env, {"pyvenv.cfg": "include-system-site-packages = true\n"})
    assert ask(host, env)["runs"] == "unclear"


def test_a_wheels_own_folders(host):
    files = {"demo/_ext.so": module("_ext", "liba-1f.so", "libdata.so", "libplat.so", rpath="$ORIGIN/../../.."),
             "demo.libs/liba-1f.so": elf("liba-1f.so"), "demo-1.0.data/data/lib/libdata.so": elf("libdata.so"),
             "demo-1.0.data/platlib/demo/libplat.so": elf("libplat.so")}
    report = ask(host, wheel(host.directory, package("demo", files)))
    assert report["runs"] == "yes" and {member["path"] for member in report["members"]} == {
        "demo/_ext.so", "demo.libs/liba-1f.so", "lib/libdata.so", "demo/libplat.so"}


def too_new(directory, name, version):
    """A library that needs that version of the node's library."""
    (directory / "versions").write_text(f"{version} {{ global: f; }};")
    stub = library(directory / "stub" / name, f"-Wl,--version-script={directory}/versions", "-nostdlib",
                   source="void f(void) {}")
    return library(directory / "libnew.so", stub, "-nostdlib", source="void f(); void g(void) { f(); }").read_bytes()


@pytest.mark.parametrize("name, version", [("libc.so.6", "GLIBC_2.99"), ("libstdc++.so.6", "GLIBCXX_3.4.99")])
def test_too_old_a_system_is_a_fault_even_in_a_file_that_nothing_links(host, name, version):
    files = demo() | {"demo/libnew.so": too_new(host.directory, name, version)}
    for path in wheel(host.directory, files), venv(host.directory / "env", files):
        runs, reason = ask(host, path)["libraries"]
        assert runs == "no" and reason.startswith(f"demo/libnew.so needs {version}, which ") and name in reason


def test_the_wrong_processor(host):
    foreign = for_aarch64(module("_ext"))
    assert ask(host, wheel(host.directory, demo() | {"demo/_ext.so": foreign}))["cpu"] == (
        "no", "for demo/_ext.so: it is x86_64, and the file is for aarch64")
    assert ask(host, wheel(host.directory, demo() | {"demo/libattach.so": for_aarch64(elf("liba.so"))}))[
        "runs"] == "yes"
    old = module("_ext", source='void f(void) { __asm__("vfmaddps %xmm0, %xmm0, %xmm0, %xmm0"); }')
    assert ask(host, wheel(host.directory, demo() | {"demo/_ext.so": old}))["cpu"] == (
        "no", "for demo/_ext.so: it lacks fma4")


@pytest.mark.parametrize("platform, runs", [
    ("manylinux_2_17_x86_64.manylinux2014_x86_64", "yes"), ("any", "yes"), ("manylinux_2_99_x86_64", "no"),
    ("manylinux2014_aarch64", "no"), ("musllinux_1_2_x86_64", "no"), ("win_amd64", "no"),
    ("macosx_11_0_x86_64", "no")])
def test_the_platform_in_a_wheels_name(host, platform, runs):
    assert ask(host, wheel(host.directory, demo(), f"demo-1.0-py3-none-{platform}.whl"))["runs"] == runs


@pytest.mark.parametrize("sources, runs", [
    ({"__init__": ""}, "no"),
    ({"__init__": "from . import _ext"}, "yes"),
    ({"__init__": "from . import _ext\ntry:\n    from . import _more\nexcept ImportError: pass"}, "yes"),
    ({"__init__": "from . import (\r\n    _ext,\r\n    _more)"}, "no"),
    ({"__init__": "from . import _ext, api", "api": "\ufeffimport demo._more"}, "no"),
    ({"__init__": "from . import _ext\ndef f():\n    from . import api", "api": "import demo._more"}, "yes"),
    ({"__init__": "from . import _ext\nimport other._more", "tests/test_more": "import demo._more"}, "yes")])
def test_a_module_is_optional_only_if_the_sources_show_it(host, sources, runs):
    files = demo() | {"demo/_more.so": module("_more", "libabsent.so.1")}
    report = ask(host, wheel(host.directory, files | {f"demo/{name}.py": text for name, text in sources.items()}))
    assert report["runs"] == runs
    assert report["problems" if runs == "no" else "optional"] == [
        "demo/_more.so needs libabsent.so.1, which is not found"]


def test_a_library_that_nothing_links_is_needed_if_it_is_all_there_is_or_is_named(host):
    bad = {"demo/libmain.so": elf("libmain.so", "libabsent.so.1")}
    for files, runs in [(bad | {"demo.libs/liba.so": elf("liba.so")}, "no"), (bad | demo(), "yes"),
                        (bad | demo() | {"demo/load.py": "CDLL(here / 'libmain.so')"}, "no")]:
        assert ask(host, wheel(host.directory, package("demo", files)))["runs"] == runs


def test_builds_for_several_cards_and_gpu_code_that_does_not_load(host):
    builds = {"demo/libcuda_build.so": elf("libcuda_build.so", code=SM_90),
              "demo/librocm_build.so": elf("librocm_build.so", code=bundle("gfx942")),
              "demo/libold_build.so": elf("libold_build.so", "libabsent.so.1", code=SM_70)}
    report = ask(host, wheel(host.directory, demo() | builds), "sm_90", "gfx942", "gfx908")
    assert [report[name][0] for name in ("libraries", "sm_90", "gfx942", "gfx908")] == ["yes", "yes", "yes", "no"]
    del builds["demo/libcuda_build.so"], builds["demo/librocm_build.so"]
    assert ask(host, wheel(host.directory, demo() | builds), "sm_70")["sm_70"] == (
        "no", "its code is in a file that does not load: demo/libold_build.so needs libabsent.so.1, which is not found")


def test_gaps_in_gpu_code(host):
    def answer(files):
        return ask(host, wheel(host.directory, files), "sm_90")["sm_90"][0]

    assert answer(demo(code=SM_90 * 2 + SM_70)) == "partly"
    assert answer(demo(code=SM_70 * 30 + fatbin("compute_70"))) == "partly"
    old = {"demo/libold.so": elf("libold.so", code=SM_70)}
    assert answer(demo("libold.so", code=SM_90) | old) == "partly"
    assert answer(demo("libold.so") | old) == "no"
    assert answer(demo("libtorch_cuda.so", requires=["torch"])) == "unclear"


def test_a_directory_of_programs(host):
    needed = library(host.directory / "app/lib/liba.so")
    program(host.directory / "app/bin/good", needed, "-Wl,-rpath,$ORIGIN/../lib")
    write_all(host.directory / "app", {"lib/plugin.so": elf("plugin.so", "libabsent.so.1"), "lib/libc.so": "GROUP()"})
    report = ask(host, "app/")
    assert (report["kind"], report["runs"], len(report["members"])) == ("directory", "yes", 3)
    assert ask(host, "app/lib")["runs"] == "no"
    program(host.directory / "app/bin/bad", needed)
    assert ask(host, "app")["problems"] == ["bin/bad needs liba.so, which is not found"]


def test_conda_lends_pythons_rpath_and_leaves_out_its_cache(host):
    def record(name, files, *depends):
        return {f"conda-meta/{name}-1-0.json": json.dumps({"name": name, "files": files, "depends": depends})}

    bad = elf("libtool.so", "libabsent.so.1")
    env = write_all(host.directory / "conda", {
        "lib/liba.so": elf("liba.so"), "lib/libtool.so": bad, "pkgs/old/_ext.so": module("_ext", "libabsent.so.1"),
        **record("python", ["bin/python"], "tool >=1"), **record("a", ["lib/liba.so"]),
        **record("tool", ["lib/libtool.so"])})
    write_all(env / SITE, demo("liba.so"))
    program(env / "bin/python", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib")
    report = ask(host, env)
    assert (report["kind"], report["runs"], len(report["optional"])) == ("environment", "yes", 1)
    write_all(env, {"conda-meta/cut-1-0.json": '{"name": '})
    assert ask(host, env)["libraries"][0] == "unclear"
    program(env / "bin/python")
    assert ask(host, env)["problems"] == ["demo/_ext.so needs liba.so, which is not found"]


def test_a_venv_whose_python_is_gone_or_is_another(host):
    env = venv(host.directory / "env", package("demo", {"demo/_ext.cpython-312-x86_64-linux-gnu.so": module("_ext")}))
    (env / "bin").mkdir()
    (env / "bin/python").symlink_to("/absent/python3")
    assert ask(host, env)["problems"] == [
        "bin/python is a link to a Python that is not here",
        "demo/_ext.cpython-312-x86_64-linux-gnu.so is for Python 3.12, and is installed for 3.11"]
    write_all(env / SITE, {"demo/_ext.cpython-311-x86_64-linux-gnu.so": module("_ext")})
    assert len(ask(host, env)["problems"]) == 1


@pytest.mark.parametrize("name, content", [("libcut.so.1", 2000), ("libempty.so", 0), ("_a.abi3.so", b"version 1\n")])
def test_a_damaged_member_is_a_fault(host, name, content):
    content = elf("liba.so")[:content] if isinstance(content, int) else content
    report = ask(host, venv(host.directory / "env", demo() | {f"demo/{name}": content}), "sm_90")
    assert report["runs"] == "no" and report["problems"][0].startswith(f"demo/{name}: damaged: ")
    assert report["sm_90"] == ("unclear", f"demo/{name} was not read")


def test_what_was_not_read_is_never_a_yes(host):
    assert ask(host, wheel(host.directory, package("demo", {"demo.py": ""}, "torch")))["runs"] == "unclear"
    env = venv(host.directory / "env", demo())
    (env / "lib64").symlink_to("lib")
    assert ask(host, env)["runs"] == "yes"
    (env / SITE / "linked").symlink_to(host.etc)
    assert ask(host, env)["libraries"] == (
        "unclear", "linked was not read: it is a link to a directory elsewhere; inspect that too")
