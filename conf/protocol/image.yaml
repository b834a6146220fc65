name: image
