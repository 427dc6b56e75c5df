# shellcheck shell=bash disable=SC2154 # setup sets $dir
# The frameworks, for `make test-frameworks`.

# About 8 GB, so only `make test-frameworks` asks for it.
stack_frameworks() {
    packages python3-venv
    say "fetching PyTorch, JAX and CuPy from PyPI into $dir"
    /usr/bin/python3 -m venv "$dir"
    "$dir/bin/pip" install --quiet torch==2.10.0 'jax[cuda12]==0.10.2' cupy-cuda12x==13.4.1 wheel
}

# These go into that environment, so they are checked every time.
debian_launchers() {
    "$RIG_CACHE/frameworks/bin/pip" install --quiet accelerate==1.16.0 deepspeed==0.20.4 ray==2.61.0
}
