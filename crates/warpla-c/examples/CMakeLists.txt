# cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(warpla_examples C Fortran)

find_package(warpla 0.1 REQUIRED)

add_executable(reaction reaction.c)
target_link_libraries(reaction PRIVATE warpla::warpla m)

add_executable(blocks blocks.f90 ${warpla_FORTRAN_SOURCE})
target_link_libraries(blocks PRIVATE warpla::warpla)
