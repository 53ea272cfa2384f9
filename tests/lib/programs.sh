# shellcheck shell=bash
# Finds or fetches etcd and the Kubernetes programs.

KUBE_DEFAULT_VERSION=1.34.3
ETCD_VERSION=3.5.21
KUBE_PROGRAMS=(kube-apiserver kube-controller-manager kube-scheduler kubectl)

programs_in() {
    local program
    for program in etcd "${KUBE_PROGRAMS[@]}"; do
        [[ -x $1/$program ]] || return
    done
}

# programs_link DIRECTORY: gathers the programs from PATH.
programs_link() {
    local found
    mapfile -t found < <(type -P etcd "${KUBE_PROGRAMS[@]}")
    ((${#found[@]} > ${#KUBE_PROGRAMS[@]})) && mkdir -p "$1" && ln -sf "${found[@]}" "$1"
}

# conda_install PREFIX PACKAGE...: fails if there is no conda client.
conda_install() {
    local prefix=$1 client
    shift
    for client in micromamba mamba conda; do
        command -v "$client" >/dev/null || continue
        say "Installing $* from conda-forge"
        "$client" create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2 && return
        rm -rf "$prefix"
    done
    return 1
}

# download URL FILE SHA256
download() {
    curl -fsSL --retry 3 -o "$2.part" "$1" || return
    sha256sum --check --status <<<"$3  $2.part" || fail "$1 does not match its checksum" || return
    mv "$2.part" "$2"
}

# The machine's architecture, as Go's releases name it.
release_arch() { uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/'; }

# download_published URL FILE: for a file that has its checksum beside it.
download_published() {
    local sum
    mkdir -p "${2%/*}" && sum=$(curl -fsSL --retry 3 "$1.sha256") && download "$1" "$2" "${sum%% *}"
}

# kubernetes_download DIRECTORY VERSION ARCH PROGRAM
kubernetes_download() {
    download_published "https://dl.k8s.io/release/v$2/bin/linux/$3/$4" "$1/$4" && chmod +x "$1/$4"
}

# programs_download DIRECTORY VERSION
programs_download() {
    local arch program url sum etcd
    arch=$(release_arch)
    say "Downloading Kubernetes $2 and etcd $ETCD_VERSION"
    for program in "${KUBE_PROGRAMS[@]}"; do
        kubernetes_download "$1" "$2" "$arch" "$program" || return
    done
    url=https://github.com/etcd-io/etcd/releases/download/v$ETCD_VERSION
    etcd=etcd-v$ETCD_VERSION-linux-$arch
    sum=$(curl -fsSL --retry 3 "$url/SHA256SUMS" | grep -F "$etcd.tar.gz") &&
        download "$url/$etcd.tar.gz" "$1/etcd.tar.gz" "${sum%% *}" &&
        tar -xzf "$1/etcd.tar.gz" -C "$1" --no-same-owner --strip-components 1 "$etcd/etcd" &&
        rm "$1/etcd.tar.gz"
}

# programs_find [VERSION]: exports KUBEBUILDER_ASSETS. Naming a version passes over programs that are already there.
programs_find() {
    local version=${1:-$KUBE_DEFAULT_VERSION}
    local prefix=$CACHE/kubernetes-$version
    if [[ -z ${1:-} && -n ${KUBEBUILDER_ASSETS:-} ]]; then
        programs_in "$KUBEBUILDER_ASSETS" && return
        say "$KUBEBUILDER_ASSETS lacks one of etcd ${KUBE_PROGRAMS[*]}; looking elsewhere."
    fi
    if [[ -z ${1:-} ]] && programs_link "$CACHE/kubernetes-path"; then
        export KUBEBUILDER_ASSETS=$CACHE/kubernetes-path
        return
    fi

    mkdir -p "$CACHE"
    (
        flock 9
        programs_in "$prefix/bin" ||
            conda_install "$prefix" "kubernetes-server=$version" "kubernetes-client=$version" etcd ||
            programs_download "$prefix/bin" "$version"
    ) 9>"$prefix.lock" || fail "Cannot get Kubernetes $version; put its programs and etcd in \$KUBEBUILDER_ASSETS." || return
    export KUBEBUILDER_ASSETS=$prefix/bin
}
