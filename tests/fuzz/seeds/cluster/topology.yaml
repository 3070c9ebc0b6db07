---
- topology: pods
  torus3d:
    toruses:
      - name: pod
        regions:
          - nodes: n[0-3]
- topology: fabric
  cluster_default: true
  tree:
    switches:
      - switch: top
        children: s[1-2]
      - switch: s1
        nodes: n[0,2]
      - switch: s2
        nodes: [n1, n3]
