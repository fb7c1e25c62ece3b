project(
  'fastlin',
  'c', 'cython',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.3.0',
  # Free-threaded Python 3.14 has no limited API, so only the builds of wheels turn it on.
  default_options: ['buildtype=release', 'c_std=c11', 'python.allow_limited_api=false'],
)

py = import('python').find_installation(pure: false)

packages = [
  '.', 'data', 'data/dask', 'estimators', 'fitting', 'inference', 'kernel', 'losses', 'objective',
  'penalties', 'persistence', 'robust', 'selection', 'solvers', 'solvers/coordinate',
  'solvers/dask', 'solvers/dual', 'solvers/first_order', 'solvers/kinked', 'solvers/methods',
  'solvers/newton', 'solvers/precise', 'solvers/search', 'solvers/stochastic',
]
excluded = ['_core']
foreach package : packages
  excluded += package / '__pycache__'
endforeach
install_subdir(
  'src/fastlin',
  install_dir: py.get_install_dir(),
  exclude_directories: excluded,
  install_tag: 'python-runtime',
)
subdir('src/fastlin/_core')
