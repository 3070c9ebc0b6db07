# cmake -DTUTTI=COMMAND -DVERSION=NUMBER -P manual.cmake: writes tutti.1 from what the command says of itself.

# One line for each paragraph and each option, and no translations.
set(ENV{ARGP_HELP_FMT} "rmargin=4000,opt-doc-col=100")
set(ENV{LC_ALL} C)

# ask(VARIABLE ARG...): the output of `tutti ARG...` as roff; empty for a command that this build leaves out.
function(ask variable)
  execute_process(COMMAND ${TUTTI} ${ARGN} OUTPUT_VARIABLE text ERROR_QUIET)
  string(REPLACE "\\" "\\e" text "${text}")
  string(REPLACE "-" "\\-" text "${text}")
  string(REPLACE "'" "\\(aq" text "${text}")
  string(REPLACE " ." " \\&." text "${text}")
  string(REGEX REPLACE "Usage: ([^\n]*)\n" ".B \\1\n\n" text "${text}")
  string(REGEX REPLACE "\n(Examples?:)((\n  [^\n]*)*)" "\n\\1\n.nf\\2\n.fi" text "${text}")
  string(REGEX REPLACE "\n +((\\\\-., )?\\\\-[^ \n]+)  +" "\n.TP\n.B \\1\n" text "${text}")
  string(REGEX REPLACE "\n\n+" "\n.PP\n" text "${text}")
  string(STRIP "${text}" text)
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

ask(overview --help)
string(REGEX REPLACE "^[.]B [^\n]*\n[.]PP\n" "" overview "${overview}")
string(REGEX MATCH "(\n  [a-z]+ +[A-Z][^\n]*)+" table "${overview}")
string(REGEX REPLACE "\n  ([a-z]+) +([A-Z])" "\n.TP 10\n.B \\1\n\\2" overview "${overview}")
string(REGEX MATCHALL "\n  [a-z]+" names "${table}")
foreach(name ${names})
  string(STRIP ${name} name)
  ask(help ${name} --help)
  if(help)
    string(APPEND commands ".SS ${name}\n${help}\n")
  endif()
endforeach()
string(STRIP "${commands}" commands)

ask(settings settings)
string(REGEX REPLACE "\n    Now: [^\n]*" "" settings "${settings}")
string(REGEX REPLACE "(TUTTI_[A-Z_]+=[^\n]*)\n    " ".TP\n.B \\1\n" settings "${settings}")
string(REPLACE "\n    " "\n" settings "${settings}")

configure_file(${CMAKE_CURRENT_LIST_DIR}/tutti.1.in tutti.1 @ONLY)
file(TOUCH tutti.1)
