# Run by `cmake --install`. It copies the manual and the examples from `project` to `docdir`, with
# every file that a page links to. Relative paths are preserved, so the links keep working.
cmake_policy(VERSION 4.4)
set(paths README.md CHANGELOG.md docs examples languages/tiny)

file(GLOB pages RELATIVE "${project}" "${project}/README.md" "${project}/docs/*.md")
foreach(page IN LISTS pages)
  cmake_path(GET page PARENT_PATH directory)
  file(READ "${project}/${page}" text)
  string(REPLACE "](" "<link>" text "${text}") # a list cannot hold an unmatched bracket
  string(REGEX MATCHALL "<link>[^):#]+[)#]" links "${text}")
  foreach(link IN LISTS links)
    string(REGEX REPLACE "^<link>(.*).$" "\\1" target "${link}")
    cmake_path(APPEND directory "${target}" OUTPUT_VARIABLE path)
    cmake_path(NORMAL_PATH path)
    list(APPEND paths "${path}")
  endforeach()
endforeach()

list(REMOVE_DUPLICATES paths)
foreach(path IN LISTS paths)
  cmake_path(GET path PARENT_PATH directory)
  cmake_path(APPEND CMAKE_INSTALL_PREFIX "${docdir}" "${directory}" OUTPUT_VARIABLE destination)
  file(INSTALL "${project}/${path}" DESTINATION "${destination}" PATTERN *.in EXCLUDE)
endforeach()
