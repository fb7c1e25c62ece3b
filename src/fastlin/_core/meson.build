cc = meson.get_compiler('c')

# Never -ffast-math: it flushes subnormals for the whole process, and reassociation spoils exp.
c_args = cc.get_supported_arguments(
  '-fno-trapping-math', '-fno-math-errno', '-ffp-contract=fast',
)
if cc.get_id() == 'gcc'
  # The loops test the storage type of X, and rely on the compiler to hoist that test.
  c_args += '--param=max-unswitch-insns=400'
  # A loss reads three arrays and writes three, which is too many to vectorise by default.
  c_args += '--param=vect-max-version-for-alias-checks=40'
endif

variants = {'baseline': []}
if host_machine.cpu_family() == 'x86_64' and cc.has_argument('-march=x86-64-v4')
  variants += {
    'avx2': ['-march=x86-64-v3'],
    'avx512': ['-march=x86-64-v4', '-mprefer-vector-width=512'],
  }
endif

foreach name, instruction_set : variants
  py.extension_module(
    name,
    'kernels.pyx',
    cython_args: ['--module-name', 'fastlin._core.' + name],
    c_args: c_args + instruction_set,
    dependencies: cc.find_library('m', required: false),
    limited_api: '3.14',
    install: true,
    subdir: 'fastlin/_core',
  )
endforeach

py.install_sources('__init__.py', 'kernels.pyi', subdir: 'fastlin/_core')
