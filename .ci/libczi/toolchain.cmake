# pylibCZIrw has no wheel for this Python. These settings build it on the system's libraries, where
# it would else clone and build its own.
set(LIBCZI_BUILD_PREFER_EXTERNALPACKAGE_LIBCURL ON CACHE BOOL "" FORCE)
set(LIBCZI_BUILD_PREFER_EXTERNALPACKAGE_ZSTD ON CACHE BOOL "" FORCE)
set(zstd_DIR "${CMAKE_CURRENT_LIST_DIR}")
