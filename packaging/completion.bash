# Bash completion for tutti. Commands, options and their choices are read from tutti's own --help.
# shellcheck shell=bash

_tutti() {
    local tutti=${1/#\~/$HOME} word=$2 option=$3 offers=
    [[ $word == = ]] && word=
    [[ $option == = ]] && option=${COMP_WORDS[COMP_CWORD - 2]}
    if ((COMP_CWORD == 1)); then
        offers="--help --version srun mpiexec mpirun $("$tutti" --help | sed -nE 's/^  ([a-z]+) +[A-Z].*/\1/p')"
    elif [[ $word == -* || $option == --* ]]; then
        # Each option as --NAME, --NAME=VALUE or --NAME[=VALUE].
        offers=$("$tutti" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -nE 's/^  (-., | {4})(--[^ ]+).*/\2/p')
        if [[ $word == -* ]]; then
            offers=$(tr '[' '=' <<<"$offers" | cut -d= -f1)
        else
            offers=$(tr -d '[]' <<<"$offers" | grep -E -e "^$option=[a-z]+\|" | cut -d= -f2 | tr '|' ' ')
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$word")
}

complete -o default -F _tutti tutti
