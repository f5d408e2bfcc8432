# Completion for memprof. Commands and options come from its own help.

_memprof() {
  local tool=${1/#\~/$HOME} word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} choices
  COMPREPLY=()
  if [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " == *" -- "* ]]; then # The rest is another command.
    [[ $before != -- ]] || mapfile -t COMPREPLY < <(compgen -c -- "$word")
    return
  fi
  if [[ $word == = ]]; then # bash splits --by=peak into three words.
    word=
  elif [[ $before == = ]]; then
    before=${COMP_WORDS[COMP_CWORD - 2]}
  fi
  case $before in
    --by)
      choices="peak lost leaked retained allocations bytes temporary accesses reads writes cold idle mapped"
      [[ ${COMP_WORDS[1]} != report ]] || choices+=" growth"
      ;;
    --format) [[ ${COMP_WORDS[1]} == export ]] && choices="html pprof callgrind massif folded" || choices="text json junit markdown github" ;;
    --group) [[ ${COMP_WORDS[1]} == export ]] && choices="process scope type size" || choices="site stack thread process scope type size" ;;
    *)
      if ((COMP_CWORD == 1)); then
        choices="--help --version $("$tool" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')"
      elif [[ $word == -* ]]; then
        choices=$("$tool" "${COMP_WORDS[1]}" --help 2> /dev/null | sed -n 's/^  .... *\(--[a-z-]*\) .*/\1/p')
      fi
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "${choices-}" -- "$word")
}

complete -o default -F _memprof memprof
