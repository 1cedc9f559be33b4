# shellcheck shell=bash
# Completion for tailrace. Commands and options come from its own --help, so they cannot go stale.

_tailrace() {
    local program=$1 current=$2 previous=$3 words='' file
    # Bash splits --option=value at the equals sign.
    if [[ $current == = ]]; then
        current=
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi

    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        words="$("$program" --help 2> /dev/null | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p') --help --version"
    elif [[ $previous == --service ]]; then
        for file in "${TAILRACE_SERVICE_ROOT:-}"/etc/tailrace/*.yaml; do
            [[ -e $file ]] && words+=" $(basename "$file" .yaml)"
        done
    elif [[ $previous == --state-dir || $previous == --udf-path ]]; then
        compopt -o filenames 2> /dev/null
        mapfile -t COMPREPLY < <(compgen -d -- "$current")
        return
    elif [[ $previous == --log-level ]]; then
        words='error warning info debug'
    elif [[ $previous == --log-format ]]; then
        words='text json'
    elif [[ $previous == --kind ]]; then
        words='scalar table aggregate table-aggregate async'
    elif [[ $previous == --language ]]; then
        words='c java python'
    elif [[ $current == -* ]]; then
        words="$("$program" "${COMP_WORDS[1]}" --help 2> /dev/null | sed -n 's/^  \(--[a-z-]*\) .*/\1/p') --help"
    elif [[ $previous == udf ]]; then
        words=new
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _tailrace tailrace
