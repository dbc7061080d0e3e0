"""Lays a compiled model out as a library for Arduino, ESP-IDF, Zephyr or CMake, with an example."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, TypeAlias

from circlet.errors import InputError, quoted
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.device import elf
from circlet.pal.device.objects import DeviceObject
from circlet.pal.device.targets import float_abi_of
from circlet.workbench.device.example import example_text
from circlet.workbench.device.interface import Interface

Package: TypeAlias = Literal["arduino", "esp-idf", "zephyr", "cmake"]
_Files: TypeAlias = dict[str, bytes | str]

_VERSION = "1.0.0"
_EXAMPLE_STACK_BYTES = 4096
"""What an example needs beside the model, mostly for printing."""
_SKETCH = """\
void setup()
{
    Serial.begin(115200);
}

void loop()
{
    example();
    delay(1000);
}
"""
_ARDUINO_PROCESSORS = {"cortex-m7": ("cortex-m7", "imxrt1062"), "cortex-m33+nodsp": ("cortex-m33",)}
"""What boards give as `build.mcu`, where that is not the target's name. Teensy 4 names its chip."""


class _Library(NamedTuple):
    built: DeviceObject
    interface: Interface
    header: bytes
    sources: Mapping[str, bytes]
    """The C files, by name."""

    @property
    def name(self) -> str:
        return self.built.name

    @property
    def summary(self) -> str:
        return f"A model that circlet compiled for {self.built.target.name}."

    @property
    def has_object(self) -> bool:
        return not self.built.target.is_source

    @property
    def stack_bytes(self) -> int:
        return self.built.stack_bytes + _EXAMPLE_STACK_BYTES

    def layout(self) -> _Files:
        """The header in include/, and the rest in src/."""
        sources: _Files = {f"src/{file}": content for file, content in self.sources.items()}
        return {f"include/{self.name}.h": self.header, **sources}

    def placeholders(self) -> _Files:
        """Arduino and PlatformIO compile all that they find, so an earlier compilation's C must not stay."""
        text = f'/* This compilation has no such C. */\n#include "{self.name}.h"\n'
        return {f"src/{self.name}{part}.c": text for part in ("", "_self_test")}

    def archive(self, folder: str) -> _Files:
        return {f"{folder}/lib{self.name}.a": elf.archive(self.built.code)} if self.has_object else {}

    def source_list(self) -> str:
        return " ".join(f"src/{file}" for file in self.sources)

    def example(self, printing: str, ending: str) -> str:
        return f"{example_text(self.built, self.interface, printing)}\n{ending}"

    def platformio_manifest(self, framework: str, archive_folder: str) -> str:
        manifest = {"name": self.name, "version": _VERSION, "description": self.summary}
        manifest |= {"keywords": "machine learning", "frameworks": framework, "headers": f"{self.name}.h"}
        linking = {"build": {"flags": [f"-L{archive_folder}", f"-l{self.name}"]}} if self.has_object else {}
        return json.dumps(manifest | linking, indent=2) + "\n"


def check_package(package: Package, target: Microcontroller) -> None:
    if package not in _WRITERS:
        raise InputError(f"there is no package {quoted(str(package))}; there are: {', '.join(_WRITERS)}")
    if package == "esp-idf" and not target.name.startswith(("esp32", "portable")):
        raise InputError(f"ESP-IDF has no {target.name} chips; use a target of the ESP32 family, or portable")
    if package != "cmake" and target.name == "host":
        raise InputError(f"a package for {package} needs a microcontroller's target, or portable")


def package_files(
    package: Package, built: DeviceObject, interface: Interface, files: Mapping[str, bytes]
) -> dict[str, bytes]:
    """By path. They are in a folder of the model's name, so none replaces a project's own CMakeLists.txt."""
    sources = {file: content for file, content in files.items() if file.endswith(".c")}
    written = _WRITERS[package](_Library(built, interface, files[f"{built.name}.h"], sources))
    return {
        f"{built.name}/{path}": content.encode() if isinstance(content, str) else content
        for path, content in written.items()
    }


def _lines(*lines: str | bool) -> str:
    """Those that are not False."""
    return "".join(f"{line}\n" for line in lines if line is not False)


def _main(result: str, function: str) -> str:
    return _lines(
        f"{result} {function}(void)", "{", "    example();", result == "int" and "    return 0;", "}"
    )


def _arduino(library: _Library) -> _Files:
    name, target = library.name, library.built.target.name
    is_esp32 = target.startswith("esp32")
    processors = [target.replace("-", "")] if is_esp32 else _ARDUINO_PROCESSORS.get(target, [target])
    properties = _lines(
        f"name={name}",
        f"version={_VERSION}",
        "author=circlet",
        "maintainer=circlet",
        f"sentence={library.summary}",
        f"paragraph={name}.h says how to call it.",
        "category=Data Processing",
        "url=",
        f"architectures={'esp32' if is_esp32 else '*'}",
        f"includes={name}.h",
        library.has_object and "precompiled=true",
    )
    files: _Files = {"library.properties": properties, f"src/{name}.h": library.header}
    files |= library.placeholders() | {f"src/{file}": content for file, content in library.sources.items()}
    for processor in processors:
        files |= library.archive(f"src/{processor}")
    return files | {
        "library.json": library.platformio_manifest("arduino", f"src/{processors[0]}"),
        f"examples/{name}_example/{name}_example.ino": library.example("Serial.print(text)", _SKETCH),
    }


def _esp_idf(library: _Library) -> _Files:
    name, target = library.name, library.built.target.name
    chip = target != "portable" and target.replace("-", "")
    sources = f"SRCS {library.source_list()} " if library.sources else ""
    component = _lines(
        f"idf_component_register({sources}INCLUDE_DIRS include)",
        library.has_object
        and f'add_prebuilt_library(circlet_{name} "${{CMAKE_CURRENT_LIST_DIR}}/lib/lib{name}.a")',
        library.has_object and f"target_link_libraries(${{COMPONENT_LIB}} INTERFACE circlet_{name})",
    )
    example = "examples/basic"
    return {
        **library.placeholders(),
        **library.layout(),
        **library.archive("lib"),
        "CMakeLists.txt": component,
        "idf_component.yml": _lines(
            f'version: "{_VERSION}"', f"description: {library.summary}", chip and f"targets: [{chip}]"
        ),
        "library.json": library.platformio_manifest("espidf", "lib"),
        f"{example}/CMakeLists.txt": _lines(
            "cmake_minimum_required(VERSION 3.16)",
            "include($ENV{IDF_PATH}/tools/cmake/project.cmake)",
            f"project({name}_example)",
        ),
        f"{example}/sdkconfig.defaults": _lines(
            chip and f'CONFIG_IDF_TARGET="{chip}"',
            "CONFIG_COMPILER_OPTIMIZATION_PERF=y",
            f"CONFIG_ESP_MAIN_TASK_STACK_SIZE={library.stack_bytes}",
        ),
        f"{example}/main/CMakeLists.txt": _lines("idf_component_register(SRCS main.c)"),
        f"{example}/main/idf_component.yml": _lines("dependencies:", f'  "{name}":', "    path: ../../.."),
        f"{example}/main/main.c": library.example("fputs(text, stdout)", _main("void", "app_main")),
    }


def _zephyr(library: _Library) -> _Files:
    name, symbol = library.name, f"CIRCLET_{library.name.upper()}"
    abi, sample = float_abi_of(library.built.target), "samples/basic"
    return {
        **library.layout(),
        **library.archive("lib"),
        "zephyr/module.yml": _lines(f"name: circlet_{name}", "build:", "  cmake: .", "  kconfig: Kconfig"),
        "Kconfig": _lines(
            f"config {symbol}",
            f'\tbool "The model {name}"',
            "\tdefault y",
            "\thelp",
            f"\t  {library.summary}",
        ),
        "CMakeLists.txt": _lines(
            f"if(CONFIG_{symbol})",
            "  zephyr_include_directories(include)",
            bool(library.sources)
            and f"  zephyr_library()\n  zephyr_library_sources({library.source_list()})",
            library.has_object
            and f"  zephyr_library_import(circlet_{name} ${{CMAKE_CURRENT_LIST_DIR}}/lib/lib{name}.a)",
            "endif()",
        ),
        f"{sample}/CMakeLists.txt": _lines(
            "cmake_minimum_required(VERSION 3.20)",
            "list(APPEND EXTRA_ZEPHYR_MODULES ${CMAKE_CURRENT_SOURCE_DIR}/../..)",
            "find_package(Zephyr REQUIRED HINTS $ENV{ZEPHYR_BASE})",
            f"project({name}_example)",
            "target_sources(app PRIVATE src/main.c)",
        ),
        f"{sample}/prj.conf": _lines(
            f"CONFIG_MAIN_STACK_SIZE={library.stack_bytes}",
            abi in ("softfp", "hard") and "CONFIG_FPU=y",
            abi == "softfp" and library.built.target.name.startswith("cortex") and "CONFIG_FP_SOFTABI=y",
        ),
        f"{sample}/src/main.c": library.example('printf("%s", text)', _main("int", "main")),
    }


def _cmake(library: _Library) -> _Files:
    name = library.name
    code: _Files = {f"src/{name}.o": library.built.code} if library.has_object else {}
    return {
        **library.layout(),
        **code,
        "CMakeLists.txt": _lines(
            f"# {library.summary} Use add_subdirectory, and link {name}::{name}.",
            "cmake_minimum_required(VERSION 3.16)",
            f"project({name} LANGUAGES C)",
            f"add_library({name} STATIC {' '.join([*code, library.source_list()]).strip()})",
            f"add_library({name}::{name} ALIAS {name})",
            f"set_target_properties({name} PROPERTIES LINKER_LANGUAGE C)",
            f"target_include_directories({name} PUBLIC include)",
            f"target_link_libraries({name} PUBLIC $<$<C_COMPILER_ID:GNU,Clang>:-lm>)",
        ),
        "example/CMakeLists.txt": _lines(
            "cmake_minimum_required(VERSION 3.16)",
            f"project({name}_example LANGUAGES C)",
            f"add_subdirectory(.. {name})",
            f"add_executable({name}_example main.c)",
            f"target_link_libraries({name}_example PRIVATE {name}::{name})",
        ),
        "example/main.c": library.example("fputs(text, stdout)", _main("int", "main")),
    }


_WRITERS: dict[Package, Callable[[_Library], _Files]] = {
    "arduino": _arduino,
    "esp-idf": _esp_idf,
    "zephyr": _zephyr,
    "cmake": _cmake,
}
