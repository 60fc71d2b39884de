# A new operation's file needs no line here.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tilepp_add_library(ops SOURCES ${sources} USES tilepp_dsl tilepp_lower)
