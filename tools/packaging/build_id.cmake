# Writes build_id.cc, where it has changed. With no repository, ONCESINK_COMMIT may name the commit.
set(commit "$ENV{ONCESINK_COMMIT}")
if(NOT commit AND EXISTS ${CMAKE_CURRENT_LIST_DIR}/../../.git)
  execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=*
    WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR} OUTPUT_VARIABLE commit
    OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit MATCHES "^[A-Za-z0-9._+-]+$")
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT build_id.cc CONTENT [[
#include "connector/cli/version.h"
const std::string_view oncesink::cli::kVersion = "${VERSION}";
const std::string_view oncesink::cli::kCommit = "${commit}";
]])
