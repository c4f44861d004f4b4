cmake_minimum_required(VERSION 3.16)
project(selfnoise)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME} msg/EgonoiseState.msg msg/GyroState.msg DEPENDENCIES std_msgs)
if(TARGET ${PROJECT_NAME}__rosidl_generator_py)
  # CMake refuses to export numpy's headers from a virtual environment inside this folder, and nothing needs them.
  set_target_properties(${PROJECT_NAME}__rosidl_generator_py PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "")
endif()

foreach(package selfnoise_common selfnoise_cli dedrl_denoiser_node egonoise_node)
  ament_python_install_package(${package})
endforeach()

function(install_executable name module)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/executables/${name})
  configure_file(scripts/executable.in ${script} @ONLY)
  foreach(folder ${ARGN})
    install(PROGRAMS ${script} DESTINATION ${folder})
  endforeach()
endfunction()

install_executable(dedrl_denoiser_node dedrl_denoiser_node.node lib/${PROJECT_NAME})
install_executable(egonoise_node egonoise_node.node lib/${PROJECT_NAME})
install_executable(selfnoise selfnoise_cli.main lib/${PROJECT_NAME} bin)

install(DIRECTORY config launch resource DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
