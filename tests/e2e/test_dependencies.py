"""Libraries are resolved as the real loader resolves them."""
import os
import re
import shutil
import subprocess

import pytest
from binaries import SANITIZED, SANITIZER_OPTIONS, compile_c, damaged_copies, library, program
from simnode import MAIN, ROOT, TESTS, objects_of

LOADER = "/lib64/ld-linux-x86-64.so.2"
RPATH, RUNPATH = "-Wl,--disable-new-dtags,-rpath,", "-Wl,--enable-new-dtags,-rpath,"


@pytest.fixture(scope="module")
def closure(tmp_path_factory):
    """Runs tests/inspect/closure.c, and gives its rows by their first word."""
    driver = tmp_path_factory.mktemp("closure") / "closure"
    subprocess.run([*SANITIZED, "-o", driver, TESTS / "inspect/closure.c", *ROOT.glob("tools/elf/*.c"),
                    ROOT / "tools/util/array.c", *objects_of("tools/util/cli.c", "shim/core/*/*.c"), "-lelf"],
                   check=True)

    def run(*words, **options):
        rows = {"object": [], "problem": [], "candidate": [], "error": []}
        out = subprocess.check_output([driver, *words], env=SANITIZER_OPTIONS, errors="replace", **options)
        for kind, *fields in (line.split("\t") for line in out.split("\n")):
            rows.setdefault(kind, []).append(fields if len(fields) != 1 else fields[0])
        return rows
    return run


def loader(path, library_path="", **options):
    return subprocess.run([path], env={"LD_TRACE_LOADED_OBJECTS": "1", "LD_LIBRARY_PATH": str(library_path)},
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options).stdout


def agreed(closure, path, library_path="", **options):
    """Checks the files, their order and what is missing against the loader. Gives each file's reason."""
    said, ours = loader(path, library_path, **options), closure(f"path={library_path}", f"start={path}", **options)
    theirs = [found for found in re.findall(r"(\S+) \(0x", said) if "vdso" not in found]
    assert [row[0].removeprefix("./") for row in ours["object"][1:]] == [found.removeprefix("./") for found in theirs]
    assert re.findall(r"needs (\S+), which is not found", "".join(ours["problem"])) == \
        re.findall(r"(\S+) => not found", said)
    return {row[0]: row[1] for row in ours["object"]}


@pytest.mark.parametrize("path", ["/bin/ls", "/usr/bin/python3", "/usr/bin/readelf", MAIN])
def test_installed_programs(closure, path):
    assert set(agreed(closure, path).values()) == {"path", "ld.so.cache", "interpreter"}


@pytest.mark.parametrize("flag, uses_variable, directory, reason", [
    (RPATH, True, "own", "RPATH"), (RUNPATH, True, "variable", "LD_LIBRARY_PATH"), (RUNPATH, False, "own", "RUNPATH")])
def test_order_of_search(closure, tmp_path, flag, uses_variable, directory, reason):
    library(tmp_path / "variable/liba.so")
    main = program(tmp_path / "main", library(tmp_path / "own/liba.so"), f"{flag}{tmp_path}/own/")
    reasons = agreed(closure, main, f"/none;{tmp_path}/variable" if uses_variable else "")
    assert reasons[f"{tmp_path}/{directory}/liba.so"] == reason


@pytest.mark.parametrize("flag, middle, is_found", [
    (RPATH, [], True), (RUNPATH, [], False), (RPATH, [f"{RUNPATH}/none"], False), (RPATH, [f"{RPATH}/none"], True)])
def test_only_rpath_is_inherited(closure, tmp_path, flag, middle, is_found):
    inner = library(tmp_path / "lib/libinner.so")
    outer = library(tmp_path / "lib/libouter.so", inner, *middle)
    main = program(tmp_path / "main", outer, f"{flag}{tmp_path}/lib", f"-Wl,-rpath-link,{tmp_path}/lib")
    assert (str(inner) in agreed(closure, main)) == is_found


def test_loaded_soname_needs_no_search(closure, tmp_path):
    inner = library(tmp_path / "lib/libinner.so")
    library(tmp_path / "other/libinner.so")
    outer = library(tmp_path / "lib/libouter.so", inner, f"{RUNPATH}{tmp_path}/other")
    assert str(inner) in agreed(closure, program(tmp_path / "main", outer, inner, f"{RUNPATH}{tmp_path}/lib"))


@pytest.mark.parametrize("entry, directory", [
    ("$ORIGIN/../x", "x"), ("${ORIGIN}/../$LIB", "lib/x86_64-linux-gnu"), ("$ORIGIN/../$LIBX", "$LIBX"),
    ("$ORIGIN/../x", "x/glibc-hwcaps/x86-64-v2"), ("/none::", ".")])
def test_tokens_and_subdirectories(closure, tmp_path, entry, directory):
    needed = library(tmp_path / "app" / directory / "liba.so")
    (tmp_path / "link").symlink_to(program(tmp_path / "app/bin/main", needed, RUNPATH + entry))
    assert "RUNPATH" in agreed(closure, tmp_path / "link", cwd=tmp_path / "app").values()


def test_nodefaultlib_hides_the_systems_libraries(closure, tmp_path):
    assert list(agreed(closure, program(tmp_path / "main", "-Wl,-z,nodefaultlib")).values()) == ["path"]


def test_foreign_files_are_skipped_and_later_ones_shadowed(closure, tmp_path):
    names = ("small", "arm", "good", "later")
    small, arm, good, later = (tmp_path / name / "libz.so.1" for name in names)
    library(small, "-m32", "-nostdlib")
    data = library(arm).read_bytes()
    arm.write_bytes(data[:18] + bytes([183]) + data[19:])
    library(later)
    path = ":".join(str(tmp_path / name) for name in names)
    assert str(good) in agreed(closure, program(tmp_path / "main", library(good)), path)
    assert closure(f"path={path}", "candidates=libz.so.1")["candidate"] == [
        [str(small), "LD_LIBRARY_PATH", "foreign"], [str(arm), "LD_LIBRARY_PATH", "foreign"],
        [str(good), "LD_LIBRARY_PATH", "picked"], [str(later), "LD_LIBRARY_PATH", "fit"],
        ["/lib/x86_64-linux-gnu/libz.so.1", "ld.so.cache", "fit"]]
    assert closure(f"dlopen={small}")["problem"] == [
        f"{small} is not found; the loader skips {small}: a 32-bit file for i686"]


@pytest.mark.parametrize("content, flaw", [(b"", "an empty file"), (b"INPUT(x)" * 99, "not an ELF file")])
def test_broken_file_stops_the_search(closure, tmp_path, content, flaw):
    main = program(tmp_path / "main", library(tmp_path / "good/liba.so"))
    (tmp_path / "liba.so").write_bytes(content)
    path = f"{tmp_path}:{tmp_path}/good"
    assert f"error while loading shared libraries: {tmp_path}/liba.so" in loader(main, path)
    assert closure(f"path={path}", f"start={main}")["problem"] == [
        f"{main} needs liba.so, which cannot be loaded: {tmp_path}/liba.so is {flaw}"]


def versioned(path, *versions):
    script = path.parent.with_suffix(".map")
    script.write_text("".join(f"{name} {{ f{number}; }};" for number, name in enumerate(versions)))
    return library(path, f"-Wl,--version-script={script}", source="void f0(void){} void f1(void){} void f2(void){}")


def test_missing_version_names_both_files_and_the_newest(closure, tmp_path):
    old = versioned(tmp_path / "old/liba.so", "A_1.9", "A_1.10", "AB_7")
    main = program(tmp_path / "main", versioned(tmp_path / "new/liba.so", "A_1.30"),
                   source="void f0(void); int main(void) { f0(); }")
    assert f"{old}: version `A_1.30' not found (required by {main})" in loader(main, old.parent)
    assert closure(f"path={old.parent}", f"start={main}")["problem"] == [
        f"{main} needs A_1.30, which {old} lacks; its newest is A_1.10"]
    assert closure(f"path={tmp_path}/new", f"start={main}")["problem"] == []


@pytest.fixture
def image(tmp_path):
    """Has glibc, and a program whose library is behind links that would lead out of the image."""
    root = tmp_path / "image"
    for path in (LOADER, "/lib/x86_64-linux-gnu/libc.so.6"):
        (root / path[1:]).parent.mkdir(parents=True)
        shutil.copy(path, root / path[1:])
    program(root / "main", library(root / "opt/v1/liba.so.1"))
    (root / "opt/current").symlink_to("../../../../opt/absolute")
    (root / "opt/absolute").symlink_to("/opt/v1")
    (root / "etc/ld.so.conf.d").mkdir(parents=True)
    (root / "etc/ld.so.conf").write_text("include ld.so.conf.d/*.conf /etc/ld.so.conf\n")
    (root / "etc/ld.so.conf.d/a.conf").write_text("# a comment\r\n /opt/current # another\r\n")
    return root


def test_image_without_a_cache(closure, image):
    assert closure(f"root={image}", "start=/main")["object"][1:3] == [
        ["/opt/current/liba.so.1", "ld.so.conf", f"{image}/opt/v1/liba.so.1"],
        ["/lib/x86_64-linux-gnu/libc.so.6", "default directory", f"{image}/lib/x86_64-linux-gnu/libc.so.6"]]
    os.remove(image / LOADER[1:])
    assert f"/main needs {LOADER}, which is not found" in closure(f"root={image}", "start=/main")["problem"]


@pytest.mark.parametrize("layout", ["old", "compat", "new"])
def test_images_own_cache(closure, image, layout):
    (image / "etc/ld.so.conf").write_text("/opt/v1\n")
    subprocess.run(["/sbin/ldconfig", "-r", image, "-c", layout], check=True)
    assert closure(f"root={image}", "start=/main")["object"][1][:2] == ["/opt/v1/liba.so.1", "ld.so.cache"]
    for damaged in damaged_copies(image / "etc/ld.so.cache", image.parent / "damaged", 10):
        shutil.copy(damaged, image / "etc/ld.so.cache")
        assert closure(f"root={image}", "start=/main")["error"] == []


@pytest.mark.parametrize("name", ["", "/liba.so.1"])
def test_bound_file_or_directory_shadows_the_images(closure, image, tmp_path, name):
    real = library(tmp_path / "host/liba.so.1")
    rows = closure(f"root={image}", f"bind={real.parent}{name}=/.singularity.d/libs{name}",
                   "path=/.singularity.d/libs", "dlopen=liba.so.1", "candidates=liba.so.1")
    assert rows["object"][0] == ["/.singularity.d/libs/liba.so.1", "LD_LIBRARY_PATH", str(real)]
    assert rows["candidate"][1] == ["/opt/current/liba.so.1", "ld.so.conf", "fit"]


def test_loop_of_links_is_an_error(closure, image):
    (image / "loop").symlink_to("/loop")
    assert closure(f"root={image}", "start=/loop")["error"] == ["/loop: Too many levels of symbolic links"]


def test_damaged_files_never_crash(closure, tmp_path):
    original = compile_c(tmp_path / "liba.so", 'int puts(const char *); void f(void) { puts(""); }', "-shared", "-s",
                         "-fPIC", "-Wl,--default-symver,-z,noseparate-code,-z,norelro")
    rows = closure(*(f"dlopen={path}" for path in damaged_copies(original, tmp_path / "damaged", 1500)))
    assert sum("damaged: " in problem for problem in rows["problem"]) > 50
    original.write_bytes(original.read_bytes()[:1000])
    assert closure(f"start={original}")["error"] == [
        f"{original}: damaged: it is cut short: segment 0 runs past its end"]
