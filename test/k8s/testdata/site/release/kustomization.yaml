resources: [../../release]
components: [../lake]
images: [{name: localhost/lakecache, newTag: release}]
