executable('demo', 'demo.cpp', dependencies: gausskl_dep)
executable('closest', 'closest.cpp', dependencies: gausskl_dep)
if eigen_dep.found()
  executable('eigen_tracks', 'eigen_tracks.cpp', dependencies: [gausskl_dep, eigen_dep])
endif
