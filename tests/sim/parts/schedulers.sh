# shellcheck shell=bash disable=SC2154 # setup sets $dir
# The schedulers and the container runtime.

for_tests+=(condor24 condor25 cluster mariadb_client glibc217)

# The tools without the daemons. condor_gpu_discovery 24.0 has the crash on AMD nodes.
stack_condor24() { conda htcondor-utils=24.0.10; }
stack_condor25() { conda htcondor-utils=25.7.2; }

# With the client library of Debian's MariaDB 11.8.9, slurmdbd fails at its first query with error 5027.
stack_mariadb_client() { conda mariadb-connector-c=3.4.7; }

# What a program needs to be built for, and to run on, the oldest glibc that we support.
stack_glibc217() {
    packages busybox-static
    conda sysroot_linux-64=2.17
}

# build_system SUITE PACKAGES
build_system() {
    say "building a Debian $1 system with HTCondor and Slurm in $dir"
    rm -rf --one-file-system "$dir/root"
    unshare -m mmdebstrap --mode=root --format=directory --variant=essential --aptopt="$dir/apt.conf" \
        --include=condor,iproute2,jq,mount,munge,openssh-client,openssh-server,procps \
        --include="slurm-client,slurmctld,slurmd,slurmdbd,mariadb-server-core,mariadb-client-core${2:+,$2}" \
        --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' "$1" "$dir/root" \
        "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main"
}

# The daemons, for `node --system`. HTCondor 25 and Apptainer are only in unstable, which cannot
# always be installed. RIG_SUITE=stable goes straight to the fallback.
stack_cluster() {
    ((EUID == 0)) || fail "the test cluster needs root"
    packages mmdebstrap
    find_mirror
    apt-config dump | grep -iE '^Acquire::(Check-|https?::Proxy)' >"$dir/apt.conf" || true
    echo 'Acquire::Retries "3";' >>"$dir/apt.conf"
    { [[ ${RIG_SUITE-} != stable ]] && build_system sid apptainer; } || build_system trixie ""
    rm -rf "$dir"/root/var/{lib/dpkg,lib/apt,cache}
}
