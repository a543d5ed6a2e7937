apiVersion: v2
name: npu-trace
description: Accelerator call metrics from every node, under an overhead budget
type: application
version: 0.1.0
appVersion: "0.1.0"
