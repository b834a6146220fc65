name: selection
