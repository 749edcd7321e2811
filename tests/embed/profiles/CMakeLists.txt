if(TARGET hutch::profiles)
  hutch_test(profiles LINK hutch::profiles)
endif()
