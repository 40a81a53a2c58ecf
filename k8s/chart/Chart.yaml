apiVersion: v2
name: lakecache
description: A distributed read cache for data lakes, with a node on every machine
type: application
kubeVersion: ">=1.30.0-0"
# "make dist" replaces these two with the release's.
version: 0.0.0-dev
appVersion: dev
