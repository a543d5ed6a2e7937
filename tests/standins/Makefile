# Builds the stand-in runtimes and the workloads. Each folder's build.mk adds its files to ALL.
ARCH ?= $(shell uname -m)
OUT ?= ../../target/standins/$(ARCH)
CC := $(ARCH)-linux-gnu-gcc
CXX := $(ARCH)-linux-gnu-g++
CFLAGS := -O2 -Wall -Wextra -Werror -Wno-unused-parameter -fPIC -pthread -D_GNU_SOURCE -I.

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
include $(sort $(wildcard */build.mk))

.PHONY: all
all: $(ALL)
