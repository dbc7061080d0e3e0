"""Each package builds, and its example runs. Stand-ins take the place of ESP-IDF's and Zephyr's CMake."""

import json
import subprocess

import pytest

import circlet
from tests.support import commands
from tests.support.devices import require

DIGITS = commands.MODELS / "digits_int8.circle"
FULL = {"self_test": DIGITS.with_suffix(".golden.npz"), "labels": list("abcdefghij"), "hook": True}
FIRMWARE = commands.MODELS.parent / "examples" / "firmware"
ARM = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=softfp", "-Wall", "-Wextra", "-Werror"]
START_UP = [
    "--specs=rdimon.specs",
    "-nostartfiles",
    f"-T{FIRMWARE / 'board.ld'}",
    str(FIRMWARE / "startup.c"),
]
QEMU = ["qemu-system-arm", "-M", "mps2-an386", "-nographic", "-monitor", "none", "-semihosting", "-kernel"]

ARDUINO_H = """
    #include <stdio.h>
    struct Port { void begin(long) {} void print(const char *text) { fputs(text, stdout); } };
    extern Port Serial;
    inline void delay(int) {}
    void setup(), loop();
"""
ARDUINO_PLATFORM = {
    "boards.txt": "m4.name=m4\nm4.build.core=qemu\nm4.build.board=M4\n",
    "cores/qemu/Arduino.h": ARDUINO_H,
    "cores/qemu/main.cpp": '#include "Arduino.h"\nPort Serial;\nint main() { setup(); loop(); }\n',
    "platform.txt": f"""name=qemu
version=1.0.0
gcc=arm-none-eabi-gcc {" ".join(ARM)}
recipe.c.o.pattern={{gcc}} -c {{includes}} {{source_file}} -o {{object_file}}
recipe.cpp.o.pattern={{gcc}} -c -fno-exceptions {{includes}} {{source_file}} -o {{object_file}}
recipe.ar.pattern=arm-none-eabi-ar rcs {{archive_file_path}} {{object_file}}
start={" ".join(START_UP)}
recipe.c.combine.pattern={{gcc}} {{start}} {{object_files}} {{archive_file_path}} {{libraries}} -o firmware
""",
}
ESP_IDF = """
    cmake_minimum_required(VERSION 3.16)
    project(stand_in C)
    macro(idf_component_register)
        cmake_parse_arguments(GIVEN "" "" "SRCS;INCLUDE_DIRS" ${ARGN})
        set(COMPONENT_LIB component)
        add_library(component STATIC ${GIVEN_SRCS})
        target_include_directories(component PUBLIC ${GIVEN_INCLUDE_DIRS})
    endmacro()
    add_subdirectory(net)
    add_executable(firmware start.c net/examples/basic/main/main.c)
    target_link_libraries(firmware component)
"""
ZEPHYR = """
    cmake_minimum_required(VERSION 3.16)
    project(stand_in C)
    add_executable(firmware net/samples/basic/src/main.c)
    function(zephyr_include_directories)
        target_include_directories(firmware PRIVATE ${ARGN})
    endfunction()
    function(zephyr_library)
    endfunction()
    function(zephyr_library_sources)
        target_sources(firmware PRIVATE ${ARGN})
    endfunction()
    function(zephyr_library_import name path)
        target_link_libraries(firmware ${path})
    endfunction()
    set(CONFIG_CIRCLET_NET y)
    add_subdirectory(net)
"""


def run(folder, *command):
    require(*[word for word in command[:1] if isinstance(word, str)])
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done
    return done.stdout.splitlines()


def build(folder, source, *options):
    run(folder, "cmake", "-S", source, "-B", "build", *options)
    run(folder, "cmake", "--build", "build")


def assert_all_ran(lines):
    assert "self-test passed" in lines
    assert lines[-2].startswith("node5: 0x")
    assert lines[-1] in [f"best: {label}" for label in FULL["labels"]]


@pytest.mark.parametrize(("target", "settings"), [("host", {}), ("portable", {"scores": "0", "average": 2})])
def test_cmake_builds_the_example(tmp_path, target, settings):
    """Its name is also that of the maths library."""
    front_end = commands.identity(shape=(3,))
    settings = settings and settings | {"front_end": front_end, "hop": 300}
    circlet.compile_model(commands.affine(), target, package="cmake", name="m", **settings).write(tmp_path)
    build(tmp_path, "m/example", "-DCMAKE_C_FLAGS=-Wall -Wextra -pedantic -Werror")
    assert run(tmp_path, tmp_path / "build" / "m_example") == ["best: 0"]


def run_sketch(folder, *linker_flags):
    """The example's output, once arduino-builder has built it for a board that is QEMU."""
    require("arm-none-eabi-gcc")
    for name, text in ARDUINO_PLATFORM.items():
        (path := folder / "hardware/test/qemu" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (folder / "build").mkdir()
    places = ["-hardware", "/usr/share/arduino-builder", "-hardware", "hardware", "-tools", "/usr/bin"]
    places += ["-libraries", "libraries", "-build-path", folder / "build"]
    board = ["-fqbn", "test:qemu:m4", "-prefs", f"libraries={' '.join(linker_flags)}"]
    run(folder, "arduino-builder", *places, *board, "libraries/net/examples/net_example/net_example.ino")
    return run(folder, *QEMU, "firmware")


def test_arduino_builds_a_library_of_c(tmp_path):
    circlet.compile_model(DIGITS, "portable", package="arduino", **FULL).write(tmp_path / "libraries")
    assert_all_ran(run_sketch(tmp_path))


def test_a_precompiled_arduino_library_replaces_one_of_c(tmp_path):
    """Debian's builder predates `precompiled`, so it is told what a newer one would find by itself."""
    circlet.compile_model(commands.affine(), "portable", package="arduino").write(tmp_path / "libraries")
    circlet.compile_model(DIGITS, "cortex-m4", package="arduino", **FULL).write(tmp_path / "libraries")
    library = tmp_path / "libraries" / "net"
    assert "\nprecompiled=true\n" in (library / "library.properties").read_text()
    assert json.loads((library / "library.json").read_text())["build"]["flags"] == [
        "-Lsrc/cortex-m4",
        "-lnet",
    ]
    assert_all_ran(run_sketch(tmp_path, f"-L{library}/src/cortex-m4", "-lnet"))


@pytest.mark.parametrize("package", ["arduino", "esp-idf"])
def test_no_code_of_an_earlier_compilation_stays_in_the_sources(tmp_path, package):
    """Arduino and PlatformIO compile every file in src. The first model has an input more than the second."""
    first = commands.MODELS / "add_int8.circle"
    settings = {"self_test": first.with_suffix(".golden.npz"), "hook": True}
    circlet.compile_model(first, "portable", package=package, **settings).write(tmp_path)
    circlet.compile_model(DIGITS, "esp32-c3", package=package).write(tmp_path)
    run(
        tmp_path,
        "gcc",
        "-Werror",
        "-Wall",
        "-Inet/include",
        "-r",
        *tmp_path.glob("net/src/*.c"),
        "-o",
        "all.o",
    )
    assert run(tmp_path, "nm", "-gj", "all.o") == ["net_log"]


def test_an_esp_idf_component_registers_its_sources(tmp_path):
    circlet.compile_model(DIGITS, "esp32-s3", package="esp-idf", **FULL).write(tmp_path)
    assert "targets: [esp32s3]" in (tmp_path / "net/idf_component.yml").read_text()
    (tmp_path / "CMakeLists.txt").write_text(ESP_IDF)
    (tmp_path / "start.c").write_text("void app_main(void);\nint main(void) { app_main(); }\n")
    build(tmp_path, ".")
    assert_all_ran(run(tmp_path, tmp_path / "build" / "firmware"))


def test_a_zephyr_module_imports_its_archive(tmp_path):
    circlet.compile_model(DIGITS, "cortex-m4", float_abi="softfp", package="zephyr", **FULL).write(tmp_path)
    assert "CONFIG_FP_SOFTABI=y" in (tmp_path / "net/samples/basic/prj.conf").read_text()
    (tmp_path / "CMakeLists.txt").write_text(ZEPHYR)
    settings = {"SYSTEM_NAME": "Generic", "C_COMPILER": "arm-none-eabi-gcc", "C_FLAGS": " ".join(ARM)}
    settings |= {"EXE_LINKER_FLAGS": " ".join(START_UP), "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY"}
    require("arm-none-eabi-gcc")
    build(tmp_path, ".", *(f"-DCMAKE_{key}={value}" for key, value in settings.items()))
    assert_all_ran(run(tmp_path, *QEMU, "build/firmware"))


@pytest.mark.parametrize(
    ("target", "package", "message"),
    [
        ("cortex-m4", "esp-idf", "no cortex-m4 chips"),
        ("host", "arduino", "needs a"),
        ("esp32", "make", "no package"),
    ],
)
def test_a_package_that_cannot_hold_the_target_is_refused(target, package, message):
    with pytest.raises(circlet.InputError, match=message):
        circlet.compile_model(DIGITS, target, package=package)
