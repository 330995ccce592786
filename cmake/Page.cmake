# Puts the web page and its libraries into the program. src/server/page/assets.cpp has the assembler
# copy in the files that are listed here, so a change to one costs a moment and needs no other tool.

set(page_files "")
set(page_list "")
set(page_licences "The web page of Hearth is served with these libraries.\n")

macro(hearth_page_file url file)
  list(LENGTH page_files index)
  list(APPEND page_files ${file})
  string(APPEND page_list "HEARTH_PAGE_FILE(${index}, \"${url}\", \"${file}\")\n")
endmacro()

# Debian's node-markdown-it leaves a few lines that only Node can run where the bundle should be.
function(hearth_is_whole_library result file)
  file(SIZE ${file} size)
  if(size LESS 1000)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# A library is Debian's, or npm's where the scripts have fetched those. HEARTH_PAGE_<NAME> and
# HEARTH_PAGE_<NAME>_LICENCE can name other copies.
set(npm_folder ${PROJECT_BINARY_DIR}/page-libraries/node_modules)
set(missing_libraries "")
macro(hearth_page_library name title url debian_file debian_package npm_package npm_file)
  find_file(HEARTH_PAGE_${name} NAMES ${debian_file} ${npm_package}/${npm_file} PATHS ${npm_folder}
            PATH_SUFFIXES share/javascript share/nodejs VALIDATOR hearth_is_whole_library
            DOC "${title}, built for browsers")
  find_file(HEARTH_PAGE_${name}_LICENCE NAMES ${debian_package}/copyright ${npm_package}/LICENSE
            PATHS ${npm_folder} PATH_SUFFIXES share/doc DOC "The licence of ${title}")
  if(HEARTH_PAGE_${name} AND HEARTH_PAGE_${name}_LICENCE)
    hearth_page_file(/assets/lib/${url} ${HEARTH_PAGE_${name}})
    file(READ ${HEARTH_PAGE_${name}_LICENCE} licence)
    string(APPEND page_licences "\n\n======== ${title} ========\n\n${licence}")
  else()
    list(APPEND missing_libraries ${title})
  endif()
endmacro()

hearth_page_library(MARKDOWN markdown-it markdown-it.min.js markdown-it/markdown-it.js
                    libjs-markdown-it markdown-it dist/markdown-it.min.js)
hearth_page_library(HIGHLIGHT highlight.js highlight.min.js highlight.js/highlight.min.js
                    libjs-highlight.js @highlightjs/cdn-assets highlight.global.js)
hearth_page_library(KATEX KaTeX katex.min.js katex/katex.min.js libjs-katex katex dist/katex.min.js)

set(generated ${PROJECT_BINARY_DIR}/page)
file(CONFIGURE OUTPUT ${generated}/licences.txt CONTENT "@page_licences@" @ONLY)
hearth_page_file(/assets/lib/licences.txt ${generated}/licences.txt)

if(missing_libraries)
  # Nothing else needs them, so the program is built with a notice in the page's place.
  list(JOIN missing_libraries ", " missing_libraries)
  set(notice "Hearth was built without its web page, for lack of ${missing_libraries}. \
docs/platforms.md says how to add it. The commands and the API work without it.")
  message(WARNING "${notice}")
  file(CONFIGURE OUTPUT ${generated}/no-page.txt CONTENT "@notice@\n" @ONLY)
  hearth_page_file(/ ${generated}/no-page.txt)
else()
  # KaTeX's style sheet and fonts lie beside its script.
  cmake_path(GET HEARTH_PAGE_KATEX PARENT_PATH katex)
  hearth_page_file(/assets/lib/katex.min.css ${katex}/katex.min.css)
  file(GLOB fonts RELATIVE ${katex} ${katex}/fonts/KaTeX_*.woff2)
  foreach(font IN LISTS fonts)
    hearth_page_file(/assets/lib/${font} ${katex}/${font})
  endforeach()

  set(web ${PROJECT_SOURCE_DIR}/web)
  file(GLOB_RECURSE own_files CONFIGURE_DEPENDS RELATIVE ${web} ${web}/*.html ${web}/*.js
       ${web}/*.css ${web}/*.svg ${web}/*.png)
  foreach(file IN LISTS own_files)
    if(file STREQUAL "index.html")
      hearth_page_file(/ ${web}/${file})
    else()
      hearth_page_file(/assets/${file} ${web}/${file})
    endif()
  endforeach()
endif()

file(CONFIGURE OUTPUT ${generated}/page_files.inc CONTENT "@page_list@" @ONLY)
set_source_files_properties(src/server/page/assets.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            INCLUDE_DIRECTORIES ${generated} OBJECT_DEPENDS "${page_files}")
