project(
  'fastlin',
  'c', 'cython',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.3.0',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)

install_subdir(
  'src/fastlin',
  install_dir: py.get_install_dir(),
  exclude_directories: [
    '_core', '__pycache__', 'estimators/__pycache__', 'solvers/__pycache__',
  ],
  install_tag: 'python-runtime',
)
subdir('src/fastlin/_core')
