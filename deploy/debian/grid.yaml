# As it stands, this makes a cluster of one on loopback. For a real cluster, put the files that
# "paygrid init" wrote for this node in this folder before the first start.
# See /usr/share/doc/paygrid/deploy.md.
