apiVersion: v2
name: atcsense
description: Real-time understanding of air traffic radio, in English and Mandarin
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
annotations:
  licenses: Apache-2.0
