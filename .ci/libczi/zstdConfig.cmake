# Debian's own description offers a static library too, which a Python extension cannot link.
add_library(zstd::libzstd_shared INTERFACE IMPORTED GLOBAL)
target_link_libraries(zstd::libzstd_shared INTERFACE zstd)
