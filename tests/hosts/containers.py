"""Real containers with Docker's default capabilities, seccomp profile and read-only cgroups.

Their image is all but empty, and this machine's system folders are mounted into it read-only.
"""

import contextlib
import io
import os
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
from pathlib import Path

from docker import APIClient

from tests.hosts.host import NEEDED, PROJECT, Host, under_filter
from tests.programs import need_program

IMAGE = "host-of-the-tests"
USER = 1000
HOMES = {0: Path("/root"), USER: Path("/home/user")}
SYSTEM = [Path(name) for name in ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64")]
# Few images have these, and the `chroot` backend would copy them in each container.
UNUSUAL = (
    *("lib/go-*", "lib/jvm", "lib/libreoffice", "lib/llvm-*", "lib/rustlib", "lib/node_modules"),
    *("lib/debug", "lib/postgresql", "lib/*/valgrind", "lib/*/dri"),
    *("share/go-*", "share/alsa", "share/cmake*", "share/maven-repo", "share/vim", "share/qemu"),
    *("include/node", "include/c++", "include/llvm*"),
)
CONDA = Path("/opt/conda")
WHERE_PACKAGES_GO = "import sysconfig; print(sysconfig.get_path('purelib'))"


def container(engine, folder, shared, *, user=0, kernel=None, python=None, options=()):
    """`python` is `system_python` or `conda_python`, or else it is the tests' own."""
    _import_image(engine)
    mounts = {path: path for path in (*SYSTEM, *NEEDED, *shared) if _is_own_folder(path)}
    (empty := folder / "empty").mkdir()
    mounts |= {
        path: empty for name in UNUSUAL for path in Path("/usr").glob(name) if _is_own_folder(path)
    }
    interpreter = python(folder, mounts) if python else sys.executable
    prefix = [need_program("docker", "docker.io"), "--host", engine, "run", "--rm", "--interactive"]
    prefix += ["--network=none", "--user", f"{user}:{user}", "--workdir", PROJECT, *options]
    prefix += [f"--volume={source}:{target}:ro" for target, source in mounts.items()]
    prefix += [IMAGE, *(under_filter(kernel) if kernel else ())]
    return Host(prefix, HOMES[user], str(interpreter))


def system_python(folder, mounts):
    """The Python that the tests' virtual environment was made from."""
    python = Path(sys.base_prefix, "bin", "python3")
    packages = subprocess.check_output([python, "-I", "-c", WHERE_PACKAGES_GO], text=True)
    _install(folder, mounts, Path(packages.strip()))
    return python


def conda_python(folder, mounts):
    release = sysconfig.get_python_version()
    create = [need_program("micromamba"), "create", "--quiet", "--yes", "--channel=conda-forge"]
    subprocess.run([*create, "--prefix", folder / "conda", f"python={release}"], check=True)
    mounts[CONDA] = folder / "conda"
    _install(folder, mounts, CONDA / "lib" / f"python{release}" / "site-packages")
    return CONDA / "bin" / "python3"


def _install(folder, mounts, packages):
    """Puts the project where `pip install` would, and its dependencies in a folder beside it."""
    settings = tomllib.loads((PROJECT / "pyproject.toml").read_text())
    ours = settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    sources = {Path(name).name: PROJECT / name for name in ours}
    sources["dependencies"] = sysconfig.get_path("purelib")
    mounts[packages] = folder / "packages"
    for name, source in sources.items():
        (folder / "packages" / name).mkdir(parents=True)
        mounts[packages / name] = source
    (folder / "packages" / "dependencies.pth").write_text("dependencies\n")


def _is_own_folder(path):
    return path.is_dir() and not path.is_symlink()


def _import_image(address):
    with contextlib.closing(APIClient(address)) as engine:
        if not engine.images(IMAGE):
            engine.import_image_from_data(_image(), repository=IMAGE)


def _image():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:

        def add(path, kind=tarfile.DIRTYPE, **attributes):
            entry = tarfile.TarInfo(str(path).lstrip("/"))
            entry.type = kind
            for name, value in attributes.items():
                setattr(entry, name, value)
            archive.addfile(entry)

        for path in filter(Path.is_symlink, SYSTEM):
            add(path, tarfile.SYMTYPE, linkname=os.readlink(path))
        for path in ("/home", "/run", "/var"):
            add(path, mode=0o755)
        for path in ("/tmp", "/var/tmp"):
            add(path, mode=0o1777)
        for user, home in HOMES.items():
            add(home, mode=0o755 if user else 0o700, uid=user, gid=user)
    return content.getvalue()
