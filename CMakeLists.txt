cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)
project(LungCAD)

# The addresses are placeholders until the repository is published; see docs/architecture.md.
set(EXTENSION_HOMEPAGE "https://example.org/LungCAD")
set(EXTENSION_CONTRIBUTORS "The LungCAD maintainers")
set(EXTENSION_DESCRIPTION "Finds, outlines, measures and scores lung nodules in chest CT. Research software, not a medical device.")
set(EXTENSION_ICONURL "${EXTENSION_HOMEPAGE}/Resources/Icons/LungCAD.png")
set(EXTENSION_SCREENSHOTURLS "${EXTENSION_HOMEPAGE}/docs/images/panel.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(LungCAD)

file(GLOB_RECURSE ENGINE_SCRIPTS CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  LungCADLib/*.py)
file(GLOB_RECURSE ENGINE_RESOURCES CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  LungCADLib/*.txt LungCADLib/*.json LungCADLib/*.safetensors Resources/*.png Resources/*.txt)
slicerMacroBuildScriptedModule(NAME LungCADLib SCRIPTS ${ENGINE_SCRIPTS} RESOURCES ${ENGINE_RESOURCES})

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
