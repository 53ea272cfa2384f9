# shellcheck shell=bash disable=SC2034
ABOUT='clang-format, clang-tidy, shellcheck, and that the tarball lacks nothing'
KIND=optional
PACKAGES=(unit)
BESIDE=guest

# Each of these reads file names from standard input.
lint_format() { xargs -r clang-format --dry-run --Werror; }
lint_shell() { xargs -r -n8 -P "$CORES" shellcheck; }

lint_tidy() {
    local flags
    # shellcheck disable=SC2016 # for make to expand
    read -ra flags < <(make -s -C "$BUILDS/release" --eval 'flags: ; @echo $(DEPS_CFLAGS) $(CHECK_CFLAGS) $(DEFS)' flags)
    xargs -r -I{} -P "$CORES" clang-tidy --quiet {} -- -std=gnu17 -include "$BUILDS/release/config.h" -I. -isystem "$BUILDS/release" "${flags[@]}" 2>&1 |
        sed '/^[0-9]* warnings\? generated\.$/d'
}

shell_files() {
    git ls-files '*.sh' '*.bash' '*.bats'
    git grep -InE '^#!.*\b(ba)?sh\b' -- ':!*.sh' ':!*.bash' ':!*.bats' | sed -n 's/:1:#!.*//p'
}

lint_layers() { git grep '^#include "' -- '*.c' '*.h' ':!tests' | awk -f tests/lib/layers.awk docs/internals/architecture.md -; }

# Each of these prints what is at fault.
lint_transitions() { ! git grep -nE '\b(record|next|edited)->(kind|state|order|cordon|release_confirmed|forgotten) [|&]?= ' -- agent ':!agent/model'; }
lint_questions() { ! git grep -nE 'bool (\w+_)?(is|has|may|can)_\w+\((.*, )?(Planner|Volume) \*' -- agent/plan; }

heading_anchors() { sed -nE '/^#+ /{s/^#+ //; s/[^[:alnum:] _-]//g; s/ /-/g; p}' "$1" | tr '[:upper:]' '[:lower:]'; }

lint_links() {
    local page link target broken=0
    while IFS=: read -r page link; do
        target=$(dirname "$page")/${link%%#*}
        [[ $link != \#* ]] || target=$page
        [[ -e $target && ($link != *#* || $'\n'$(heading_anchors "$target")$'\n' == *$'\n'"${link#*#}"$'\n'*) ]] && continue
        say "$page: the link to $link leads nowhere"
        broken=1
    done < <(git grep -oP '\]\(\K[^):]+(?=\))' -- '*.md')
    return "$broken"
}

lint_tarball() {
    local missing
    build_make release distdir distdir="$SCRATCH/dist" || return
    missing=$(comm -23 <(git ls-files ':!.gitignore' | sort) <(find "$SCRATCH/dist" ! -type d -printf '%P\n' | sort))
    [[ -z $missing ]] || fail "Not in the tarball; list them in a Makemodule.am:"$'\n'"$missing"
}

lane_run() {
    cd "$ROOT" && git rev-parse --git-dir >/dev/null && build_configure release --enable-werror && build_make release config.h csi/csi.pb-c.h || return
    check clang-format lint_format < <(git ls-files '*.c' '*.h')
    check "each folder uses only lower layers" lint_layers
    check "only the table of transitions changes a record's state" lint_transitions
    check "the planner's questions change nothing" lint_questions
    check "the manual's links lead somewhere" lint_links
    check shellcheck lint_shell < <(shell_files)
    check "the tarball has every tracked file" lint_tarball
    check clang-tidy lint_tidy < <(git ls-files '*.c')
}
