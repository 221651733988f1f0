cmake_minimum_required(VERSION 4.4)
project(consumer C CXX)

find_package(gausskl 0.1 REQUIRED)

add_executable(from_c consumer.c)
set_target_properties(from_c PROPERTIES C_STANDARD 23 C_EXTENSIONS OFF)
target_link_libraries(from_c gausskl::gausskl)

add_executable(from_cpp consumer.cpp)
target_compile_features(from_cpp PRIVATE cxx_std_23)
target_compile_options(from_cpp PRIVATE -fno-exceptions -fno-rtti)
target_link_libraries(from_cpp gausskl::gausskl)
